#pragma once

#include <mutex>

#include "backends/cpu/operators.hpp"
#include "backends/cpu/waits.hpp"
#include "board/trainer_end.hpp"

namespace specinf::cpu {

/// The monitor on CPU cores. They are free while the thread that drives the training waits and no
/// other thread runs an operator.
class trainer final : public operator_observer, public wait_observer {
 public:
  /// Throws only when out of memory.
  trainer(trainer_end& end, const settings& chosen);

  void begin(std::string_view name) noexcept override;
  void nested(std::string_view name) noexcept override;
  void end() noexcept override;
  bool wait_begins() noexcept override;
  void wait_ends() noexcept override;

  /// For a thread of its own. A process may also rest in a call that is not wrapped, as does a
  /// parent that built the model and now waits for its ranks.
  void watch_for_dormancy() noexcept;

 private:
  /// Opens or closes the window as the state demands, and releases the lock.
  void update_window(std::unique_lock<std::mutex> lock) noexcept;

  trainer_end& end_;
  trainer_state& state_;

  std::mutex mutex_;
  site_tracker sites_;
  window_keeper windows_;
  const void* driver_ = nullptr;  ///< Stands for the thread that drives the training.
  int operators_by_others_ = 0;   ///< Since the driving thread's last one.
  shared<bool> driver_in_operator_;
  int others_running_ = 0;
  bool resting_ = false;
  bool dormant_ = false;
  std::uint64_t rests_ = 0;  ///< Since the driving thread's last operator.
};

}  // namespace specinf::cpu
