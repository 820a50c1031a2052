#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/device_state.hpp"

namespace specinf {

struct back_off_report {
  std::string_view reason;
  std::string detail;  ///< A sentence for the user, with the remedy.
  bool active = false;
  duration lasted{};
};

/// Each reason for which the device's guard has held fillers back. The device must have a trainer.
[[nodiscard]] std::vector<back_off_report> back_offs_of(const device_state& device);

/// Whether the launch that this filler waits with fits no window.
[[nodiscard]] bool holds_long_kernel(const tenant_board& board);

/// What to say of the last kernel on this filler's board that fitted no window.
[[nodiscard]] std::string oversized_kernel(const tenant_board& board);

/// The same as a sentence, with the remedy.
[[nodiscard]] std::string long_kernel_advice(const tenant_board& board);

}  // namespace specinf
