#pragma once

#include <vector>

#include "cli/command.hpp"

namespace specinf::cli {

/// In the order of `--help`. Each call gives commands whose options have their defaults.
[[nodiscard]] std::vector<command> all_commands();

}  // namespace specinf::cli
