#pragma once

// Baselines get the best of their own constants for each job, in hindsight. `predictive` never
// does.

#include "replay/run.hpp"

namespace specinf::replay {

/// Runs a policy. For `clairvoyant` and `reactive`, it is the best run that keeps the limit.
[[nodiscard]] outcome evaluate(const scenario& job, plan rule, std::uint64_t recorded_steps = 0);

/// Runs of `tokens` that no other constants, and no mix of them, beat at their slowdown. They
/// reach from no tokens at all to past `job.max_slowdown`, in rising order.
[[nodiscard]] std::vector<outcome> tokens_frontier(const scenario& job);

}  // namespace specinf::replay
