#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/crowding.hpp"
#include "core/device_view.hpp"

namespace specinf {

struct kernel_key {
  std::uint64_t exact = 0;   ///< The function and its geometry, or the executable graph.
  std::uint64_t family = 0;  ///< The function alone: a first guess for a new geometry.
};

/// Learns how long a filler's kernels take. Only the constructor allocates, and the keys that
/// were used least lately give way to new ones. For one thread at a time.
class kernel_costs {
 public:
  /// A GPU's timings include other processes' turns, so the short samples are the true ones.
  static constexpr double gpu_quantile = 0.25;

  explicit kernel_costs(double quantile);

  struct estimate {
    launch_request request;
    bool wants_sample = false;
  };
  [[nodiscard]] estimate look_up(kernel_key key, std::uint64_t blocks) noexcept;
  /// A key's first sample stands only until the second, as it may include loading the kernel.
  /// One that ran `beside` training stands only until there is one that did not.
  void record(kernel_key key, duration took, bool beside = false) noexcept;

 private:
  struct entry {
    std::uint64_t key = 0;
    std::uint64_t used_at = 0;
    duration cost{};
    std::uint32_t uses = 0;
    std::uint32_t total = 0;
    bool doubtful = false;
    bool crowded = false;  ///< Its samples all ran beside training.
    std::array<float, 8> nanoseconds{};
  };

  entry& entry_for(std::uint64_t key) noexcept;
  void add(entry& known, duration took) const noexcept;

  double quantile_;
  std::vector<entry> table_;
  std::uint64_t uses_ = 0;
  crowding crowding_;
};

}  // namespace specinf
