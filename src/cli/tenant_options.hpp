#pragma once

// Options that the commands which start tenants have in common.

#include <optional>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "launcher/tenant_environment.hpp"

namespace specinf::cli {

/// Of the value of `--sharing`. Throws `input_error`.
[[nodiscard]] bool means_mps(const std::string& text);
[[nodiscard]] option device_option(std::optional<device_kind>& target);
/// Those of `train` and `env`.
[[nodiscard]] std::vector<option> trainer_options(train_options& target);

[[nodiscard]] option control_share_option(double& target, const std::string& by_default);
[[nodiscard]] option control_slot_option(duration& target);

}  // namespace specinf::cli
