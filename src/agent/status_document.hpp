#pragma once

#include <string>

#include "agent/node.hpp"

namespace specinf {

/// What `status --json` prints.
[[nodiscard]] std::string status_document(const node& known, const std::filesystem::path& folder,
                                          time_point now);

}  // namespace specinf
