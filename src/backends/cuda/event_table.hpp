#pragma once

#include "backends/cuda/stream_table.hpp"

namespace specinf::cuda {

/// Where each of a trainer's events was last recorded. An event may give way to another, and a
/// wait for it then proves nothing. Any thread may call it.
class event_table {
 public:
  void set(event_handle event, checkpoint at) noexcept {
    slot& place = slot_of(event);
    const std::lock_guard held{place.lock};
    place.event = event;
    place.at = at;
  }

  [[nodiscard]] checkpoint get(event_handle event) noexcept {
    slot& place = slot_of(event);
    const std::lock_guard held{place.lock};
    return place.event == event ? place.at : checkpoint{};
  }

 private:
  struct slot {
    std::mutex lock;
    event_handle event = nullptr;
    checkpoint at;
  };

  [[nodiscard]] slot& slot_of(event_handle event) noexcept {
    return slots_[mixed(0, reinterpret_cast<std::uintptr_t>(event)) % slots_.size()];
  }

  std::array<slot, 1024> slots_;
};

}  // namespace specinf::cuda
