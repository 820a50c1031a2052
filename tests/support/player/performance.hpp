#pragma once

#include <functional>

#include "support/player/script.hpp"

namespace specinf::player {

struct performance {
  time_point start;
  std::vector<time_point> step_ends;  ///< As the host learned of them.
  duration planned{};                 ///< What those steps took in the script.
  std::size_t launches = 0;
};

/// Plays `played` in a loop on device 0, beginning steps while `goes_on(steps begun, time since
/// the start)`. Throws `std::runtime_error` if a driver call fails.
[[nodiscard]] performance perform(const script& played,
                                  const std::function<bool(std::size_t, duration)>& goes_on);

}  // namespace specinf::player
