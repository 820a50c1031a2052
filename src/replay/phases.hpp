#pragma once

#include <vector>

#include "replay/operations.hpp"

namespace specinf::replay {

/// What the trainer asks of the device, in rising order.
enum class phase_kind : std::uint8_t {
  host,      ///< Nothing: the device waits for the host's next launch.
  free,      ///< Nothing, for another reason.
  wait,      ///< A communication kernel spins until its peers arrive. It takes turns on the device.
  transfer,  ///< A communication kernel moves data, and stands still without the device.
  compute,
};

/// It lasts from the end of the one before.
struct phase {
  nanos end{};
  phase_kind kind = phase_kind::free;
  double partition_rate = 1;  ///< Its speed on the trainer's MIG slices.

  // What follows its end. Only the clairvoyant policy may look.
  nanos until_compute{};
  nanos free_ahead{};  ///< Before the next transfer or compute, as is `wait_ahead`.
  nanos wait_ahead{};
};

[[nodiscard]] duration transfer_start(const operation& collective, const training_input& input,
                                      double transfer_share);

/// The whole recording, from time 0 to `end`.
[[nodiscard]] std::vector<phase> phases_of(const std::vector<operation>& all,
                                           const training_input& input, double transfer_share,
                                           duration end);

/// Those of `whole` that lie in `span`, counted from its start, with their outlook.
[[nodiscard]] std::vector<phase> phases_within(const std::vector<phase>& whole, interval span);

/// The phase that holds the moment just before `time`, or the last.
[[nodiscard]] std::vector<phase>::const_iterator phase_before(const std::vector<phase>& phases,
                                                              nanos time);

}  // namespace specinf::replay
