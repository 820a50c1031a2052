#pragma once

#include "replay/gate.hpp"
#include "replay/recording.hpp"

namespace specinf::replay {

/// One device with its trainer, its fillers' hosts and the gate between them.
class rank {
 public:
  explicit rank(const gate_site& site);

  void run_to_meeting();
  [[nodiscard]] device& gpu() noexcept { return device_; }
  [[nodiscard]] const device& gpu() const noexcept { return device_; }
  [[nodiscard]] gate::readings read() const { return gate_->read(); }

  /// Appends to `target` from now on. Null stops that.
  void record(recording* target);

 private:
  struct filler_host {
    const filler_launch* next = nullptr;
    nanos ready_at{};
    bool draining = false;
    bool wakes_on_offer = false;
  };

  void launch_all_due(std::size_t index);

  const scenario& job_;
  device device_;
  std::unique_ptr<gate> gate_;
  std::vector<filler_host> fillers_;
  nanos attend_at_{};
  recording* recording_ = nullptr;
};

}  // namespace specinf::replay
