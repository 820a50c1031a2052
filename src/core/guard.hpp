#pragma once

#include "core/settings.hpp"
#include "core/tenant_state.hpp"
#include "core/tgs.hpp"

namespace specinf {

/// Holds one trainer's slowdown under the limit, from the fast signal: what fillers and the trainer
/// have charged for switches, overruns and stretched transfers.
///
/// The budget accrues with time. The emptier it is, the higher the price of putting the trainer's
/// time at risk, so the sites that give least for their cost are dropped first.
class guard {
 public:
  static constexpr duration period = 100ms;

  guard(const settings& chosen, const trainer_state& trainer, time_point now) noexcept;

  /// About once a `period`. `spent` is what the device's fillers have charged since the last
  /// call, and `wanted` the largest `filler_state::wanted` among them.
  void update(time_point now, duration spent, duration wanted) noexcept;
  [[nodiscard]] grant grant_for(const filler_state& filler) const noexcept;

  /// All charges so far, as a share of the time so far. An account, not a measured slowdown.
  [[nodiscard]] double charged_share() const noexcept { return share_of(spent_, now_ - started_); }
  [[nodiscard]] bool exhausted() const noexcept { return balance_ <= 0ns; }
  [[nodiscard]] const tgs_controller& tgs() const noexcept { return tgs_; }

 private:
  [[nodiscard]] duration capacity() const noexcept;

  const trainer_state& trainer_;
  double rate_;
  time_point started_, now_;
  duration balance_{}, spent_{}, trainer_charged_;
  tgs_controller tgs_;
};

}  // namespace specinf
