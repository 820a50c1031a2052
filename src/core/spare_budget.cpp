#include "core/spare_budget.hpp"

#include <algorithm>

#include "core/many_ranks.hpp"

namespace specinf {
namespace {

/// However little the filler is slowed itself, it is charged this much of the full interference.
constexpr double least_interference = 0.1;
/// In a longer collective, only the transfer probe says what may run: it compares with empty ones.
constexpr duration brief_collective = 500us;
/// A filler's load on the device varies over about this long.
constexpr duration burst = 150us;
/// A longer kernel runs beside many of the trainer's, and slows them more than they slow it.
constexpr duration longest_light_kernel = 500us;
constexpr duration step_poll = 500us;

bool is_probed(const trainer_state& trainer, const window& offer) noexcept {
  return offer.probed && offer.epoch == trainer.epoch.load() &&
         (offer.count == 0 || offer.count > forecast_samples ||
          offer.lengths[offer.count / 2] > brief_collective);
}

}  // namespace

void spare_budget::start_step(const device_view& device, time_point now) noexcept {
  const trainer_state& trainer = *device.trainers[0];
  const duration step_time = std::min<duration>(trainer.step_time.get(), 1h);
  const std::uint32_t windows = trainer.last_closed.get();
  if (step_ != 0) {
    between_windows_ = (now - step_started_) / std::max(windows - windows_before_, 1U);
  }
  step_ = trainer.steps.get();
  step_started_ = now;
  windows_before_ = windows;
  part_ = scaled(step_time, device.terms.spare_share) / (device.peers.size() + 1);
  credit_ = std::min(credit_, 0ns) + part_;
}

spare_budget::quote spare_budget::ask(const device_view& device, const window& offer,
                                      const launch_request& request, time_point now) noexcept {
  if (device.terms.spare_share <= 0 || device.trainers.size() != 1) return {};
  const trainer_state& trainer = *device.trainers[0];
  if (now > trainer.confirmed_until.get() || trainer.step_time.get() <= 0ns) return {};
  if (trainer.steps.get() != step_) start_step(device, now);

  const double full = device.chosen.costs.interference;
  const double least = request.cost > longest_light_kernel ? full : least_interference * full;
  const double stretch = std::clamp(request.stretch.value_or(full), std::min(least, 1.0), 1.0);
  // Any window may be a meeting, at which the rank that was slowed most sets the pace.
  const double bursts = share_of(between_windows_, std::max<duration>(burst, request.cost));
  const duration loss =
      scaled(request.cost,
             stretch * many_ranks::worst_sum_of(device.chosen.ranks, std::max(bursts, 0.01)));
  // A launch that takes several steps to pay for would fall in other steps on other ranks.
  if (credit_ <= 0ns || (device.chosen.ranks > 1 && loss > part_)) {
    const time_point due = step_started_ + scaled(trainer.step_time.get(), 0.9);
    return {.retry_at = std::max(due, now + std::max(step_poll, (now - due) / 8))};
  }
  if (is_probed(trainer, offer)) return {.retry_at = now + step_poll};
  return {.loss = loss};
}

}  // namespace specinf
