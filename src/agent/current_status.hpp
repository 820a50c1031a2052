#pragma once

#include <string>

namespace specinf {

/// The document of `status --json` for this process's run-time folder; one without devices if
/// nothing runs there. Starts an agent if training has outlived its own. Throws.
[[nodiscard]] std::string current_status();

}  // namespace specinf
