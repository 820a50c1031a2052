#pragma once

#include "job/job.hpp"

namespace specinf::job {

/// Runs the trainer and the fillers, stands in for the trainer, and ends the fillers after it.
/// Nothing that befalls a filler touches training. Returns the trainer's `waitpid` status.
[[nodiscard]] int run_job(const description& job);

}  // namespace specinf::job
