#include "core/predictor.hpp"

#include <algorithm>

#include "core/recent_table.hpp"

namespace specinf {
namespace {

constexpr std::size_t table_size = 2048;
/// From the end of a wait until the monitor has seen it.
constexpr duration notice = 150us;
constexpr duration worth_filling = 500us;

}  // namespace

predictor::predictor(const sharing_costs& costs) : costs_(costs), table_(table_size) {}

predictor::history& predictor::history_for(std::uint64_t key) noexcept {
  history& found = recent_entry(table_, key, ++uses_);
  found.used_at = uses_;
  return found;
}

void predictor::forecast(site where, wait_kind kind, window& opening) noexcept {
  kind_ = kind;
  opened_ = opening.opened;
  pooled_ = &history_for(mixed(where.pattern, static_cast<std::uint64_t>(kind)));
  exact_ = &history_for(mixed(~where.id, static_cast<std::uint64_t>(kind)));

  const history& source = exact_->total >= 2 ? *exact_ : *pooled_;
  opening.count = std::min<std::uint32_t>(source.total, forecast_samples);
  opening.lengths = source.lengths;
  std::sort(opening.lengths.begin(), opening.lengths.begin() + opening.count);
  opening.reaction = kind == wait_kind::idle ? 0ns : costs_.blind_spot + notice;
  const bool probed = kind == wait_kind::communicating && costs_.slows_transfers;
  opening.reach = probed ? exact_->transfer.next_reach() : never.time_since_epoch();
}

duration predictor::learn(time_point end, time_point filled_until) noexcept {
  duration length = end - opened_;
  const duration filled_for = std::min(filled_until, end) - opened_;

  // A filler that was at work when a wait ended has delayed the news of it. That part of the
  // length is our own doing, and must never make for longer windows.
  duration hidden = 0ns;
  if (kind_ != wait_kind::idle && filled_until > opened_ &&
      filled_until + costs_.switch_cost >= end) {
    hidden = std::min(costs_.blind_spot, filled_for) / 2;
    length -= hidden;
  }
  exact_->add(length);
  pooled_->add(length);

  if (length >= worth_filling) {
    if (landmark_ != nullptr) {
      const duration gap = opened_ - landmark_end_;
      duration& low = landmark_->next_after;
      low = low == 0ns ? gap : gap < low ? (low + gap) / 2 : low + (gap - low) / 8;
    }
    landmark_ = exact_;
    landmark_end_ = end;
  }
  const bool probed = kind_ == wait_kind::communicating && costs_.slows_transfers;
  return hidden + (probed ? exact_->transfer.learn(length, filled_for) : 0ns);
}

time_point predictor::next_expected() const noexcept {
  return landmark_ != nullptr ? landmark_end_ + landmark_->next_after : never;
}

}  // namespace specinf
