#include "trace/verdict.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace specinf::analysis {
namespace {

constexpr double least_loader_share_to_fix = 0.1;

enum class supposing : std::uint8_t { time_slicing, no_host_gaps, mps };

struct gain {
  double net_share = 0;
  double slowdown = 0;
};

duration time_won(opportunity offered, supposing how) {
  if (how == supposing::no_host_gaps) offered.length -= offered.host;
  if (offered.collective && how != supposing::mps) {
    return offered.length < time_slice + unused_per_bubble ? 0ns : offered.length / 2;
  }
  return offered.length < long_bubble ? 0ns : offered.length - unused_per_bubble;
}

/// Fills the best bubbles first, until training has been delayed as much as is allowed.
gain estimate_gain(const rank_summary& rank, double max_slowdown, supposing how) {
  const double usable = std::lerp(speculated_share, 1.0, rank.repeat.value_or(1));
  std::vector<duration> prizes;
  for (const opportunity& offered : rank.opportunities) {
    const duration prize = scaled(time_won(offered, how), usable);
    if (prize > delay_per_bubble) prizes.push_back(prize);
  }
  std::sort(prizes.begin(), prizes.end(), std::greater{});
  const duration budget = scaled(rank.span, max_slowdown);
  duration won{};
  duration delay{};
  for (const duration prize : prizes) {
    // What the budget cannot pay for in every step, it pays for in some.
    const double how_often = std::min(share_of(budget - delay, delay_per_bubble), 1.0);
    won += scaled(prize, how_often);
    delay += scaled(delay_per_bubble, how_often);
  }
  return {share_of(won - delay, rank.span + delay), share_of(delay, rank.span)};
}

std::int64_t count_gpus(const std::vector<rank_summary>& ranks) {
  std::set<int> distinct;
  std::int64_t world_size = 0;
  for (const rank_summary& rank : ranks) {
    distinct.insert(rank.rank);
    world_size = std::max<std::int64_t>(world_size, rank.world_size.value_or(0));
  }
  return world_size > 0 ? world_size : std::ssize(distinct);
}

std::optional<double> mean_repeat(const std::vector<rank_summary>& ranks) {
  double sum = 0;
  int count = 0;
  for (const rank_summary& rank : ranks) {
    sum += rank.repeat.value_or(0);
    count += rank.repeat ? 1 : 0;
  }
  return count > 0 ? std::optional{sum / count} : std::nullopt;
}

advice advise(const verdict& found, const time_by_cause& long_bubbles) {
  const auto& times = long_bubbles.times;
  const bool loader_leads =
      long_bubbles[cause::data_loader] == *std::max_element(times.begin(), times.end());
  if (loader_leads && found.loader_share >= least_loader_share_to_fix)
    return advice::fix_data_loader;
  return found.net_share < least_worthwhile_share ? advice::nothing_to_gain : advice::fill;
}

}  // namespace

verdict judge(const std::vector<rank_summary>& ranks, const job_facts& job) {
  verdict found{.gpus = job.gpus.value_or(count_gpus(ranks)),
                .repeat = mean_repeat(ranks),
                .free_memory_bytes = ranks.front().free_memory_bytes()};
  const double weight = 1.0 / static_cast<double>(ranks.size());
  time_by_cause long_bubbles;
  for (const rank_summary& rank : ranks) {
    const auto estimate = [&](supposing how) { return estimate_gain(rank, job.max_slowdown, how); };
    const gain as_recorded = estimate(supposing::time_slicing);
    found.net_share += weight * as_recorded.net_share;
    found.net_share_without_host += weight * estimate(supposing::no_host_gaps).net_share;
    found.net_share_with_mps += weight * estimate(supposing::mps).net_share;
    found.graph_share += weight * share_of(rank.inside_graphs, rank.span);
    found.slowdown = std::max(found.slowdown, as_recorded.slowdown);
    found.bubble_share += weight * share_of(rank.bubble_time(), rank.span);
    found.loader_share +=
        weight * share_of(rank.bubbles_from(0ns).time[cause::data_loader], rank.span);
    // An unknown amount compares as the least.
    found.free_memory_bytes = std::min(found.free_memory_bytes, rank.free_memory_bytes());
    long_bubbles += rank.bubbles_from(long_bubble).time;
  }
  if (job.gpu_hour_price) {
    found.money_per_day = *job.gpu_hour_price * found.gpu_hours_per_day(found.net_share);
  }
  found.what = advise(found, long_bubbles);
  return found;
}

}  // namespace specinf::analysis
