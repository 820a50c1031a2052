#pragma once

#include <optional>
#include <string>
#include <vector>

#include "board/device_id.hpp"

namespace specinf {

struct offline_options {
  std::optional<device_kind> device;  ///< Nothing is `auto`.
  bool per_device = false;
  bool gate_only = false;
  bool standalone = false;
};

/// Runs the command as a filler, and ends this process as the command ended. It throws, rather
/// than start a filler that could not be gated.
[[noreturn]] void run_offline(const offline_options& options,
                              const std::vector<std::string>& command);

}  // namespace specinf
