#include "core/transfer_probe.hpp"

#include <algorithm>
#include <cmath>

#include "core/hash.hpp"

namespace specinf {
namespace {

constexpr std::uint32_t first_clean = 4;
constexpr std::uint32_t clean_memory = 64;
constexpr double longest_stride = 0.125;
constexpr double shortest_stride = 0.03;
/// A transfer grows by about this share of the time for which it is filled.
constexpr double slope = 0.4;

}  // namespace

duration transfer_probe::next_reach(duration least) noexcept {
  ++occurrences_;
  least_share_ = static_cast<double>(least.count()) / std::max(clean_mean_, 1.0);
  const std::uint32_t one_in = occurrences_ < 24 ? 3 : occurrences_ < 128 ? 8 : 12;
  // By a hash, so that the withheld occurrences cannot fall in step with the training's own cycles.
  withheld_ = clean_count_ < first_clean || mixed(occurrences_, 0) % one_in == 0 ||
              least_share_ > 0.5 || occurrences_ < rests_until_;
  return withheld_ ? 0ns : duration{std::llround(std::max(share_, least_share_) * clean_mean_)};
}

duration transfer_probe::learn(duration length, duration filled_for) noexcept {
  auto sample = static_cast<double>(length.count());
  // A peer's checkpoint says nothing about the transfer.
  if (clean_count_ >= first_clean) sample = std::min(sample, 2 * clean_mean_ + 4 * noise());
  // An offered occurrence that went unfilled is no control: the short ones do so more often.
  if (withheld_) {
    learn_clean(sample);
    return 0ns;
  }
  ++trial_count_;
  trial_sum_ += sample;
  trial_filled_ += static_cast<double>(std::max(filled_for, 0ns).count());

  // Long enough to show one stride too many, unless the harm is plain sooner.
  const double count = trial_count_;
  const double needed = std::pow(1.5 * noise() / (slope * stride_ * clean_mean_), 2);
  const bool plain = trial_sum_ - count * clean_mean_ > 4 * noise() * std::sqrt(count);
  const bool concluded = plain || count >= std::clamp(needed, 3.0, 48.0);
  return duration{concluded ? std::llround(conclude_trial()) : 0};
}

void transfer_probe::learn_clean(double length) noexcept {
  clean_count_ = std::min(clean_count_ + 1, clean_memory);
  const double weight = 1.0 / clean_count_;
  const double error = length - clean_mean_;
  clean_mean_ += weight * error;
  clean_variance_ = (1 - weight) * (clean_variance_ + weight * error * error);
}

double transfer_probe::noise() const noexcept {
  // Few samples tend to understate it, and polling adds its own.
  return std::sqrt(clean_variance_ * (1 + 3.0 / clean_count_) + 50e3 * 50e3);
}

double transfer_probe::conclude_trial() noexcept {
  const double count = trial_count_;
  const double filled = trial_filled_ / count;
  const double growth = std::clamp(trial_sum_ / count - clean_mean_, -filled, filled);
  const double error = noise() * std::sqrt(1 / count + 1.0 / clean_count_);
  trial_count_ = 0;
  trial_sum_ = trial_filled_ = 0;

  share_ = std::max(share_, least_share_);
  if (growth > 1.5 * error) {
    if (share_ <= least_share_) {
      rests_until_ = occurrences_ + next_rest_;
      next_rest_ = std::min(2 * next_rest_, 4096U);
    }
    share_ = std::max(share_ - growth / slope / clean_mean_ - shortest_stride, least_share_);
    stride_ = std::max(stride_ / 4, shortest_stride);
  } else if (growth < 0.75 * error && (filled > share_ * clean_mean_ / 2 || share_ < 0.5)) {
    share_ = std::min(share_ + stride_, 1.5);
    stride_ = std::min(stride_ * 1.25, longest_stride);
  }
  const double owed = count * growth - refund_;
  refund_ = std::clamp(-owed, 0.0, 64 * error);
  return std::max(owed, 0.0);
}

}  // namespace specinf
