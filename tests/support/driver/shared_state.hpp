#pragma once

#include <cstddef>
#include <cstdint>

#include "support/driver/settings.hpp"

namespace specinf::test_driver {

/// A stretch of time in which one process has a device to itself.
struct turn {
  time_point start;
  time_point end;
};

/// What processes know of each other: who has booked each device until when, and their memory.
/// Nothing here waits, and a booking runs out by itself, so a process that is killed or stopped
/// at any point costs the others one time slice at most.
class shared_state {
 public:
  enum part : bool { watching, working };
  /// With no state file, the process has the devices to itself. One that watches takes no seat.
  explicit shared_state(const settings& chosen, part played = working);

  /// The first free turn from `ready` on, for `demand` but no longer than a slice.
  [[nodiscard]] turn book(int device, time_point ready, duration demand);
  /// Lengthens `booked` towards `end` within its slice, and puts off the turns that follow it. If
  /// it is over by `now`, those may have begun: then it grows only if there are none.
  void extend(int device, turn& booked, time_point end, time_point now);
  /// Moves `booked` by however much others have put it off.
  void follow(int device, turn& booked) const;

  /// Of all turns so far. There are none if processes overlap.
  [[nodiscard]] duration booked_time(int device) const;

  void add_memory(int device, std::int64_t bytes);
  [[nodiscard]] std::size_t free_memory(int device) const;

 private:
  struct layout;

  [[nodiscard]] std::uint64_t booking_until(time_point end) const;

  const settings& settings_;
  int file_;
  layout* shared_;
  unsigned seat_ = 1;  ///< Ours while we hold the file lock on the byte of that number.
};

}  // namespace specinf::test_driver
