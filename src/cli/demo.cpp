#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <memory>

#include "cli/command.hpp"
#include "common/error.hpp"
#include "common/text.hpp"
#include "common/units.hpp"

namespace specinf::cli {
namespace {

using word_list = std::vector<std::string>;

/// The Python beside the program is that of the environment into which it was installed.
std::string python_for(const std::filesystem::path& program) {
  const std::filesystem::path beside = program.parent_path() / "python3";
  return access(beside.c_str(), X_OK) == 0 ? beside.string() : "python3";
}

[[noreturn]] void become_demo(const word_list& options) {
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe");
  word_list words{python_for(self), "-m", "specinf.demo", "--specinf", self.string()};
  words.insert(words.end(), options.begin(), options.end());
  std::vector<char*> argv(words.size() + 1, nullptr);
  for (std::size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  execvp(argv.front(), argv.data());
  const std::string cause = std::strerror(errno);
  throw input_error("the demo needs Python, but " + printable(words.front()) + " cannot be run (" +
                    cause + "); put a python3 that has specinf and PyTorch on PATH");
}

std::string checked_device(const std::string& name) {
  if (name == "auto" || name == "cuda" || name == "cpu") return name;
  throw input_error("'" + printable(name) + "' is no kind of device; write auto, cuda or cpu");
}

std::string checked_seconds(const std::string& text) {
  const double seconds = std::chrono::duration<double>(parse_duration(text)).count();
  if (seconds < 1 || seconds > 3600) throw input_error("give a time from 1s to 1h");
  return std::to_string(seconds);
}

command describe() {
  const auto options = std::make_shared<word_list>();
  return {
      .name = "demo",
      .summary = "Measure training alone, plain co-execution and specinf on an example job",
      .details =
          "Runs two-rank pipeline training beside a Hugging Face embedding model, on GPUs if "
          "there\n"
          "are any and otherwise on two CPU cores. It takes under 3 minutes, and needs PyTorch "
          "and\n"
          "transformers.",
      .options = {{"--device", "KIND", "auto (the default), cuda or cpu",
                   [options](const std::string& name) {
                     options->push_back("--device=" + checked_device(name));
                   }},
                  {"--duration", "TIME", "How long to measure; three rounds at least (default 90s)",
                   [options](const std::string& text) {
                     options->push_back("--seconds=" + checked_seconds(text));
                   }},
                  {"--json", "", "Print the results as JSON",
                   [options](const std::string&) { options->emplace_back("--json"); }}},
      .run = [options](const word_list&) -> int { become_demo(*options); },
  };
}

const registration demo{80, describe};

}  // namespace
}  // namespace specinf::cli
