#pragma once

#include "launcher/tenant_environment.hpp"

namespace specinf {

/// Raises the time-outs by which a model server would take a hold for its own failure. It leaves
/// alone those that the user has set.
[[nodiscard]] environment_changes patience_for_servers();

}  // namespace specinf
