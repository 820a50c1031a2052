#pragma once

#include <optional>

#include "backends/cuda/tenant.hpp"

namespace specinf::cuda {

/// Maps the page into its context, and tries on a stream of our own what the tenant needs from the
/// driver. It runs before the program's first work in that context, for 3 s at most. Uses word 0.
[[nodiscard]] std::optional<fault> prepare_and_test(marker_page& page, bool with_timing) noexcept;

}  // namespace specinf::cuda
