#include "core/kernel_costs.hpp"

#include <algorithm>

#include "core/recent_table.hpp"

namespace specinf {
namespace {

constexpr std::size_t table_size = 8192;
constexpr duration first_guess = 500us;
constexpr std::uint32_t first_samples = 5;
constexpr std::uint32_t sample_one_in = 32;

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
    return {{exact.cost, true, blocks},
            exact.total < first_samples || exact.uses % sample_one_in == 0};
  }
  const entry& family = entry_for(~key.family);
  return {{family.total > 0 ? family.cost : first_guess, false, blocks}, true};
}

void kernel_costs::record(kernel_key key, duration took) noexcept {
  add(entry_for(key.exact), took);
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
  std::nth_element(sorted.begin(), sorted.begin() + rank, sorted.begin() + count);
  known.cost = duration{static_cast<duration::rep>(sorted[rank])};
}

}  // namespace specinf
