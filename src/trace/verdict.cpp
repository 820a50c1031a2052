#include "trace/verdict.hpp"

#include <algorithm>
#include <set>

namespace specinf::analysis {
namespace {

/// About half an hour a day. The estimate is too rough to promise less.
constexpr double least_worthwhile_share = 0.02;
constexpr double least_loader_share_to_fix = 0.1;

enum class leaving_out : std::uint8_t { nothing, host_gaps, bubbles_with_collectives };

struct gain {
  double net_share = 0;
  double slowdown = 0;
};

/// Fills the longest bubbles first, until training has been delayed as much as is allowed.
gain estimate_gain(const rank_summary& rank, double max_slowdown, leaving_out doubt) {
  const duration budget = scaled(rank.span, max_slowdown);
  duration won{};
  duration delay{};
  for (const opportunity& bubble : rank.opportunities) {
    if (doubt == leaving_out::bubbles_with_collectives && bubble.collective > 0ns) continue;
    const duration idle = bubble.idle - scaled(bubble.collective, transfer_share) -
                          (doubt == leaving_out::host_gaps ? bubble.host : 0ns);
    const duration filled = scaled(idle - unused_per_bubble, rank.repeat.value_or(1));
    if (idle < long_bubble || filled <= delay_per_bubble) continue;
    // What the budget cannot pay for in every step, it pays for in some.
    const double how_often = std::min(share_of(budget - delay, delay_per_bubble), 1.0);
    won += scaled(filled, how_often);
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
    const auto estimate = [&](leaving_out doubt) {
      return estimate_gain(rank, job.max_slowdown, doubt);
    };
    const gain as_recorded = estimate(leaving_out::nothing);
    found.net_share += weight * as_recorded.net_share;
    found.net_share_without_host += weight * estimate(leaving_out::host_gaps).net_share;
    found.net_share_without_collectives +=
        weight * estimate(leaving_out::bubbles_with_collectives).net_share;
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
