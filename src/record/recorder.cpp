#include "record/recorder.hpp"

#include <unistd.h>

#include <array>

#include "agent/client.hpp"
#include "agent/recorder_note.hpp"
#include "agent/steering.hpp"
#include "board/system.hpp"
#include "common/files.hpp"
#include "common/text.hpp"
#include "record/tally.hpp"

namespace specinf::record {
namespace {

constexpr duration write_period = 1s;
/// Well within the time for which an agent outlasts the last claim.
constexpr duration claim_check_period = 100ms;
constexpr duration patience_for_first_write = 300ms;
constexpr std::size_t longest_command = 2000;

std::string host_name() {
  if (const char* name = std::getenv("SLURMD_NODENAME"); name != nullptr && *name != '\0') {
    return printable(std::string_view{name}.substr(0, 64));
  }
  std::array<char, 65> name{};
  return ::gethostname(name.data(), name.size() - 1) == 0 ? printable(name.data()) : "unknown";
}

std::string file_name(std::string host, std::uint64_t job) {
  for (char& c : host) c = std::isalnum(static_cast<unsigned char>(c)) != 0 ? c : '-';
  return host.substr(0, 64) + "-" + std::to_string(job) + std::string{file_suffix};
}

class recorder {
 public:
  recorder(const own_claim& task, std::filesystem::path folder)
      : task_(task),
        folder_(std::move(folder)),
        tally_(task.job, {.host = host_name(),
                          .command = printable(task.command.substr(0, longest_command)),
                          .started = seconds_since_1970(),
                          .written = seconds_since_1970()}),
        relayed_(task.runtime_folder, task.job),
        note_(recorder_note_path(task.runtime_folder, task.job)) {}

  void run(const claim_test& claim_is_held) {
    for (time_point next{}; claim_is_held(); sleep_for(claim_check_period)) {
      if (clock_now() < next) continue;
      next = clock_now() + write_period;
      attempt([this] { relay_steering(); });
      attempt([this] { ask_agent(true); });
      const std::string fault = attempt([this] { write(false); });
      attempt([&] { write_recorder_note(note_, {folder_, fault}); });
    }
    attempt([this] { ask_agent(false); });
    attempt([this] { write(true); });
    attempt([this] { relay({}); });
    ::unlink(note_.c_str());
  }

 private:
  /// Returns what went wrong. The next round tries again.
  template <typename action>
  static std::string attempt(const action& act) {
    try {
      act();
      return "";
    } catch (const std::exception& error) {
      return error.what();
    }
  }

  void relay_steering() const { relay(steering_files{folder_}.read()); }

  void relay(const steering& wanted) const {
    if (relayed_.read() == wanted) return;
    relayed_.set_paused(wanted.paused);
    relayed_.set_limit(wanted.limit);
  }

  void ask_agent(bool may_start_one) {
    if (const std::optional<std::string> status = fetch_status(task_.runtime_folder)) {
      tally_.take(*status, seconds_since_1970());
    } else if (may_start_one) {
      ensure_agent(task_.runtime_folder);
    }
  }

  void write(bool ended) const {
    recording kept = tally_.kept();
    kept.ended = ended;
    std::error_code ignored;  // The write says what is wrong.
    std::filesystem::create_directories(folder_, ignored);
    replace_file(folder_ / file_name(kept.host, task_.job), as_json(kept));
  }

  const own_claim& task_;
  std::filesystem::path folder_;
  tally tally_;
  steering_files relayed_;
  std::filesystem::path note_;
};

}  // namespace

void start_recorder(const own_claim& served, const std::filesystem::path& folder) {
  start_companion("job-recorder", served, [&](const claim_test& held) {
    recorder{served, folder}.run(held);
  });
  const time_point deadline = clock_now() + patience_for_first_write;
  for (; clock_now() < deadline; sleep_for(5ms)) {
    const auto note = read_recorder_note(recorder_note_path(served.runtime_folder, served.job));
    if (!note) continue;
    if (!note->fault.empty()) {
      warn({"--record: ", note->fault, ". Training goes on, and is recorded once that is mended"});
    }
    return;
  }
}

}  // namespace specinf::record
