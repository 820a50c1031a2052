#pragma once

#include <mutex>

#include "backends/cpu/operators.hpp"
#include "board/filler_end.hpp"
#include "core/kernel_costs.hpp"

namespace specinf::cpu {

/// Holds each top-level operator at the barrier, and learns how long it takes.
class filler final : public operator_observer {
 public:
  /// Throws only when out of memory.
  explicit filler(filler_end& end);

  void begin(std::string_view name) noexcept override;
  void end() noexcept override;

 private:
  filler_end& end_;
  std::mutex costs_mutex_;
  kernel_costs costs_;
};

}  // namespace specinf::cpu
