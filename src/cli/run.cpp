#include <fmt/format.h>

#include <memory>

#include "cli/registry.hpp"
#include "common/text.hpp"
#include "job/job_file.hpp"
#include "job/job_runner.hpp"
#include "launcher/process.hpp"

namespace specinf::cli {
namespace {

struct request {
  std::string file;
  bool check = false;
};

std::vector<job::option_rule> options_of(std::string_view name) {
  std::vector<job::option_rule> rules;
  for (const command& each : all_commands()) {
    if (each.name != name) continue;
    // What an option writes to lives as long as its command.
    const auto owner = std::make_shared<command>(each);
    for (const option& spec : owner->options) {
      rules.push_back({spec.name, spec.value.empty(), spec.many, spec.required,
                       [owner, &spec](const std::string& value) { spec.accept(value); }});
    }
  }
  return rules;
}

void show(const job::part& part) {
  std::string line;
  for (const auto& [name, value] : part.environment)
    line += name + "=" + shell_quoted(*value) + " ";
  line += "specinf " + shell_line(part.arguments());
  if (part.log) line += " >>" + shell_quoted(*part.log) + " 2>&1";
  fmt::print("{}\n", printable(line));
  // Only a note: the file may be for another machine.
  const std::string& program = part.command.front();
  if (!part.environment.contains("PATH") && !find_program(program)) {
    say("note: there is no program '" + printable(program) + "' here");
  }
}

int run(const request& asked) {
  const job::description job = job::read_job_file(asked.file, options_of);
  if (!asked.check) end_like(job::run_job(job));
  show(job.trainer);
  for (const job::part& filler : job.fillers) show(filler);
  return 0;
}

command describe() {
  const auto asked = std::make_shared<request>();
  return {
      .name = "run",
      .summary = "Run a trainer and its fillers from a job file",
      .details =
          "Example of a job file; a table's keys are its command's options:\n"
          "  version = 1\n"
          "  [train]\n"
          "  command = [\"torchrun\", \"--nproc-per-node\", \"8\", \"train.py\"]\n"
          "  max_slowdown = \"1%\"\n"
          "  [[offline]]\n"
          "  command = [\"python\", \"infer.py\", \"--shard\", \"{index}\"]\n"
          "  per_device = true\n\n"
          "The fillers are stopped when training ends. The exit status is the trainer's.",
      .options = {{.name = "JOB",
                   .value = "JOB.toml",
                   .help = "The job file",
                   .accept = [asked](const std::string& path) { asked->file = path; },
                   .required = true},
                  flag("--check", "Check the file, and print the commands instead of running them",
                       asked->check)},
      .run = [asked](const auto&) { return run(*asked); },
  };
}

const registration registered{28, describe};

}  // namespace
}  // namespace specinf::cli
