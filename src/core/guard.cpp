#include "core/guard.hpp"

#include <algorithm>
#include <cmath>

namespace specinf {
namespace {

/// The rest of the limit is for what the fast signal cannot see.
constexpr double budget_share = 0.8;
constexpr double highest_price = 200;
constexpr double lowest_price = 2;

}  // namespace

guard::guard(const settings& chosen, const trainer_state& trainer, time_point now) noexcept
    : trainer_(trainer),
      // Time passes with the delays in it, and the limit is on the time without.
      rate_(budget_share * chosen.max_slowdown / (1 + chosen.max_slowdown)),
      started_(now),
      now_(now),
      trainer_charged_(trainer.charged.get()),
      tgs_(trainer.blocks.get(), now) {}

duration guard::capacity() const noexcept {
  return scaled(std::clamp<duration>(4 * trainer_.step_time.get(), 3s, 10min), rate_);
}

void guard::update(time_point now, duration spent, duration wanted) noexcept {
  const duration trainer_charged = trainer_.charged.get();
  spent += trainer_charged - trainer_charged_;
  trainer_charged_ = trainer_charged;
  spent_ += spent;
  // Savings are capped, so that a quiet hour buys no burst; but one long kernel can be saved for.
  balance_ = std::min(balance_ + scaled(now - now_, rate_) - spent,
                      std::max(capacity(), scaled(wanted, 1.25)));
  now_ = now;
  tgs_.observe(trainer_.blocks.get(), now);
}

grant guard::grant_for(const filler_state& filler) const noexcept {
  const double fullness = std::clamp(share_of(balance_, capacity()), 0.0, 1.0);
  return {highest_price * std::pow(lowest_price / highest_price, fullness),
          std::clamp(filler.charged.get(), 0ns, never.time_since_epoch()) + balance_,
          fullness > 0.75, tgs_.limit()};
}

}  // namespace specinf
