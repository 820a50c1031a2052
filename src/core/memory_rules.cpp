#include "core/memory_rules.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace specinf {

memory_use::memory_use(std::span<const holding> all, std::uint64_t own_job) noexcept {
  for (const holding& each : all) {
    device_size = std::max(device_size, each.device_size);
    if (each.is_filler == 0) {
      has_trainer = true;
      growing |= each.growing != 0;
      trainers += each.used;
      trainers_peak += each.peak;
      shortfall += each.shortfall;
      continue;
    }
    fillers += each.used;
    if (each.job != 0) evictable += each.used;
    if (each.job != own_job) continue;
    job += each.used;
    job_has_allocated |= each.has_allocated != 0 && each.used > 0;
    job_cap = std::max(job_cap, each.cap);
  }
}

byte_count memory_use::room(bool keeps_margin) const noexcept {
  return less(device_size, trainers_peak + (has_trainer && keeps_margin ? memory_margin : 0));
}

byte_count memory_use::default_cap() const noexcept {
  return has_trainer ? less(room(true), fillers - job) : device_size;
}

byte_count memory_use::left_for_job(byte_count cap, bool keeps_margin) const noexcept {
  return shortfall > 0 ? 0 : std::min(less(cap, job), less(room(keeps_margin), fillers));
}

std::vector<std::uint64_t> jobs_to_evict(std::span<const holding> all) {
  std::map<std::uint64_t, byte_count> by_job;
  for (const holding& each : all) {
    if (each.is_filler != 0 && each.job != 0 && each.used > 0) by_job[each.job] += each.used;
  }
  std::vector<std::pair<byte_count, std::uint64_t>> by_size;
  by_size.reserve(by_job.size());
  for (const auto& [job, used] : by_job) by_size.emplace_back(used, job);
  std::ranges::sort(by_size);

  std::vector<std::uint64_t> chosen;
  for (byte_count lacking = memory_use{all}.shortfall; lacking > 0 && !by_size.empty();) {
    // The smallest that is enough, or else the largest.
    const auto next =
        std::lower_bound(by_size.begin(), by_size.end() - 1, std::pair{lacking, std::uint64_t{0}});
    lacking = less(lacking, next->first);
    chosen.push_back(next->second);
    by_size.erase(next);
  }
  return chosen;
}

bool peak_watch::is_known(const progress& seen, time_point now) noexcept {
  const duration passed = std::min<duration>(now - looked_.value_or(now), 1s);
  looked_ = now;
  if (std::exchange(launches_, seen.launches) != seen.launches) launching_ += passed;
  // Inputs of varying length make the peak creep for ever; the margin covers that.
  if (seen.peak > at_rise_.peak + at_rise_.peak / 100) {
    at_rise_ = seen;
    launching_ = {};
    known_ = false;
  }
  known_ |= seen.has_steps
                ? seen.steps >= at_rise_.steps + steady_steps && launching_ >= steady_time
                : launching_ >= steady_time_without_steps;
  return known_;
}

std::optional<byte_count> shortage::request(byte_count free, byte_count evictable,
                                            time_point now) noexcept {
  if (timed_out(now)) return std::nullopt;
  // A process that ends takes at least a context with it. Less is a living filler's free.
  const byte_count gone = less(std::exchange(evictable_, evictable), evictable);
  if (gone >= context_allowance || (gone > 0 && evictable == 0)) asked_at_ = now + release_time;
  // A filler that keeps freeing and allocating that much must not put the request off for good.
  if (now < asked_at_) return now < deadline_ - patience ? 0 : evictable;
  const byte_count lacking = size_ ? less(*size_ + slack, free) : 1;
  if (lacking == 0 || evictable == 0 || size_.value_or(0) > free + evictable) return std::nullopt;
  return now - asked_at_ < patience ? std::min(lacking, evictable) : evictable;
}

}  // namespace specinf
