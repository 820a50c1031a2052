#pragma once

#include <string>

#include "agent/node.hpp"

namespace specinf {

/// What `status --json` prints.
[[nodiscard]] std::string status_document(const node& known, time_point now);

}  // namespace specinf
