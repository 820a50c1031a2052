#pragma once

// Workloads that are made from a few stated parameters, for users who have no trace.

#include <string>
#include <string_view>
#include <vector>

#include "replay/operations.hpp"

namespace specinf::replay {

/// Whether `source` is `synthetic:NAME[,KEY=VALUE...]` rather than a path.
[[nodiscard]] bool is_synthetic(std::string_view source) noexcept;

// Each `trace::file` is the source with all its parameters spelled out. Both throw `input_error`.

/// One input for each pipeline stage.
[[nodiscard]] std::vector<training_input> synthetic_training(std::string_view source);
[[nodiscard]] trace synthetic_filler(std::string_view source);

/// Every workload with its defaults, one a line.
[[nodiscard]] std::string synthetic_catalogue();

}  // namespace specinf::replay
