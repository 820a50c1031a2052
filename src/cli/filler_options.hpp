#pragma once

#include <vector>

#include "cli/command.hpp"
#include "launcher/filler_options.hpp"

namespace specinf::cli {

/// The options of `offline`, which `online` and `batch` share.
[[nodiscard]] std::vector<option> filler_job_options(filler_options& target);

}  // namespace specinf::cli
