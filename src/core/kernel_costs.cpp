#include "core/kernel_costs.hpp"

#include <algorithm>

#include "core/recent_table.hpp"

namespace specinf {
namespace {

constexpr std::size_t table_size = 8192;
constexpr duration first_guess = 500us;
constexpr float part_of_a_turn = 200e3;  // Nanoseconds.
constexpr std::uint32_t first_samples = 5;
constexpr std::uint32_t sample_one_in = 32;
constexpr duration always_sampled = 1ms;

}  // namespace

kernel_costs::kernel_costs(double quantile) : quantile_(quantile), table_(table_size) {}

kernel_costs::entry& kernel_costs::entry_for(std::uint64_t key) noexcept {
  entry& found = recent_entry(table_, key | 1, ++uses_);
  found.used_at = uses_;
  return found;
}

kernel_costs::estimate kernel_costs::look_up(kernel_key key, std::uint64_t blocks) noexcept {
  entry& exact = entry_for(key.exact);
  ++exact.uses;
  if (exact.total > 0) {
    return {{exact.cost, true, blocks, exact.crowded ? std::nullopt : crowding_.stretch()},
            exact.total < first_samples || exact.doubtful || exact.cost > always_sampled ||
                exact.uses % sample_one_in == 0};
  }
  const entry& family = entry_for(~key.family);
  return {{family.total > 0 ? family.cost : first_guess, false, blocks}, true};
}

void kernel_costs::record(kernel_key key, duration took, bool beside) noexcept {
  entry& exact = entry_for(key.exact);
  const bool is_clean = exact.total > 0 && !exact.crowded;
  if (is_clean && exact.total > 1) crowding_.add(exact.cost, took, beside);
  if (is_clean && beside) return;
  if (exact.crowded && !beside) exact.total = 0;
  exact.crowded = beside;
  add(exact, took);
  add(entry_for(~key.family), took);
}

void kernel_costs::add(entry& known, duration took) const noexcept {
  auto& samples = known.nanoseconds;
  // The second sample takes the place of the first.
  const std::uint32_t index = known.total > 0 ? known.total - 1 : 0;
  samples[index % samples.size()] = static_cast<float>(std::max(took, 1ns).count());
  ++known.total;
  auto sorted = samples;
  const std::size_t count = std::min<std::size_t>(index + 1, samples.size());
  const auto rank = static_cast<std::size_t>(quantile_ * static_cast<double>(count - 1));
  std::partial_sort(sorted.begin(), sorted.begin() + count, sorted.begin() + count);
  float cost = sorted[rank];
  // Timings that lie far apart each hold part of another process's turn. Taken at face value, they
  // would keep the kernel out of the places where it could be timed cleanly.
  const float spread = sorted[count - 1] - sorted[0];
  known.doubtful = quantile_ < 0.5 && spread > part_of_a_turn &&
                   sorted[std::max<std::size_t>(rank, 1)] > 1.1F * sorted[0];
  if (known.doubtful) {
    cost = std::max(sorted[0] - spread / static_cast<float>(count - 1),
                    std::min(sorted[0], part_of_a_turn / 4));
  }
  known.cost = duration{static_cast<duration::rep>(cost)};
}

}  // namespace specinf
