#include "core/transfer_probe.hpp"

#include <algorithm>
#include <cmath>

#include "core/hash.hpp"

namespace specinf {
namespace {

constexpr std::uint32_t first_clean = 4;
constexpr std::uint32_t clean_memory = 48;
constexpr std::uint32_t longest_trial = 64;
constexpr double least_noise = 30e3;

}  // namespace

duration transfer_probe::next_reach() noexcept {
  ++occurrences_;
  const std::uint32_t one_in = occurrences_ < 48 ? 4 : occurrences_ < 256 ? 8 : 16;
  // By a hash, so that the unfilled occurrences cannot fall in step with the training's own cycles.
  if (clean_count_ < first_clean || mixed(occurrences_, 0) % one_in == 0) return 0ns;
  return duration{std::llround(share_ * clean_mean_)};
}

duration transfer_probe::learn(duration length, duration filled_for) noexcept {
  auto sample = static_cast<double>(length.count());
  // A peer's checkpoint says nothing about the transfer.
  if (clean_count_ > 0) sample = std::min(sample, 3 * clean_mean_ + 10 * least_noise);
  if (filled_for <= 0ns || clean_count_ < first_clean) {
    learn_clean(sample);
    return 0ns;
  }
  trial_sum_ += sample;
  trial_reach_sum_ += static_cast<double>(filled_for.count());
  return duration{++trial_count_ >= trial_length_ ? std::llround(conclude_trial()) : 0};
}

void transfer_probe::learn_clean(double length) noexcept {
  clean_count_ = std::min(clean_count_ + 1, clean_memory);
  const double weight = 1.0 / clean_count_;
  const double error = length - clean_mean_;
  clean_mean_ += weight * error;
  clean_variance_ = (1 - weight) * (clean_variance_ + weight * error * error);
}

double transfer_probe::conclude_trial() noexcept {
  const double count = trial_count_;
  const double growth = trial_sum_ / count - clean_mean_;
  const double reached = trial_reach_sum_ / count / std::max(clean_mean_, 1.0);
  const double error =
      std::sqrt((clean_variance_ + least_noise * least_noise) * (1 / count + 1.0 / clean_count_));
  trial_count_ = 0;
  trial_sum_ = trial_reach_sum_ = 0;

  if (growth > 2 * error) {
    const double excess = std::max(2.5 * growth / std::max(clean_mean_, 1.0), stride_);
    share_ = std::max(std::min(share_, reached) - excess, 0.05);
    stride_ = std::max(stride_ / 2, 0.02);
    trial_length_ = std::min(trial_length_ * 2, longest_trial);
  } else if (growth < error) {
    share_ = std::min(share_ + stride_, 2.0);
  }
  const double owed = count * growth - refund_;
  refund_ = std::clamp(-owed, 0.0, 3 * count * error);
  return std::max(owed, 0.0);
}

}  // namespace specinf
