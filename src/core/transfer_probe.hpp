#pragma once

#include <cstdint>

#include "core/time.hpp"

namespace specinf {

/// Finds how much of a communication site is a wait for peers, which is free to fill, and how much
/// a transfer, which filling slows. It withholds some occurrences, compares their lengths with the
/// offered ones, and reaches further into the window only while those do not grow.
class transfer_probe {
 public:
  /// How far into the next occurrence fillers may work. Zero withholds it, as does a site that has
  /// no room for the `least` reach that is of any use.
  [[nodiscard]] duration next_reach(duration least) noexcept;
  /// Returns the growth to charge. `filled_for` is how far fillers did work.
  [[nodiscard]] duration learn(duration length, duration filled_for) noexcept;

 private:
  void learn_clean(double length) noexcept;
  [[nodiscard]] double noise() const noexcept;
  [[nodiscard]] double conclude_trial() noexcept;

  // Times are in nanoseconds.
  std::uint32_t occurrences_ = 0;
  bool withheld_ = true;
  std::uint32_t clean_count_ = 0;
  double clean_mean_ = 0;
  double clean_variance_ = 0;

  double share_ = 0.25;  ///< The reach, as a share of the clean mean.
  double least_share_ = 0;
  double stride_ = 0.125;
  std::uint32_t rests_until_ = 0;  ///< An occurrence. Even the least reach did harm.
  std::uint32_t next_rest_ = 32;

  std::uint32_t trial_count_ = 0;
  double trial_sum_ = 0;
  double trial_filled_ = 0;
  double refund_ = 0;  ///< Trials that came out short by chance, set against later long ones.
};

}  // namespace specinf
