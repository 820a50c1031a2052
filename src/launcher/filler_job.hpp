#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "launcher/filler_options.hpp"
#include "launcher/job_observer.hpp"

namespace specinf {

class supervisor;

/// Throws `input_error` if the options and the command do not go together.
void check_filler_command(const filler_options& options, const std::vector<std::string>& command);

/// Runs a command as a filler: waits for a trainer, starts the copies, and stands in for them.
///
/// Construct it on the main thread, before any other thread starts and before opening sockets or
/// files. It blocks every signal for good, which later threads inherit, and the copies get only
/// the descriptors that were open by then. Other threads must leave signals, `waitpid` and the
/// environment alone.
class filler_job {
 public:
  /// It throws, rather than start a filler that could not be gated. If the command cannot be run,
  /// the process exits as a shell would.
  filler_job(const filler_options& options, const std::vector<std::string>& command);
  ~filler_job();

  /// Call it once, on the main thread. When every copy's tree is gone for good, it returns the
  /// `waitpid` status of the first that failed for good, or 0; see `end_like`.
  [[nodiscard]] int run(job_observer& observer);

  // Any thread may call the rest, at any time. None of them waits.

  /// Ends every copy, by SIGTERM and after 3 s by SIGKILL. That counts as no failure.
  void end();
  /// Kills that copy's whole tree and says why. With `restart` it comes back.
  void evict(int index, std::string reason);

  /// The job's number in the agent, and the run-time folder in which that agent answers.
  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

 private:
  std::uint64_t id_;
  std::filesystem::path folder_;
  std::unique_ptr<supervisor> supervisor_;
};

}  // namespace specinf
