#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "core/memory_ledger.hpp"

namespace specinf {
namespace {

constexpr byte_count gibibyte = 1024 * mebibyte;

holding trainer_with(byte_count peak, byte_count shortfall = 0) {
  return {.device_size = 16 * gibibyte, .used = peak, .peak = peak, .shortfall = shortfall};
}

holding filler_with(std::uint64_t job, byte_count used) {
  return {.job = job, .is_filler = 1, .device_size = 16 * gibibyte, .used = used};
}

TEST(memory_use, leaves_a_job_what_its_cap_and_the_others_allow) {
  std::vector all{trainer_with(6 * gibibyte), filler_with(1, gibibyte), filler_with(1, gibibyte),
                  filler_with(2, 3 * gibibyte)};
  const memory_use use{all, 1};
  EXPECT_EQ(use.default_cap(), 5 * gibibyte);
  EXPECT_EQ(use.left_for_job(3 * gibibyte, false), gibibyte);
  EXPECT_EQ(use.left_for_job(9 * gibibyte, false), 5 * gibibyte);
  EXPECT_EQ(use.left_for_job(9 * gibibyte, true), 3 * gibibyte);
  all.front().shortfall = 1;
  EXPECT_EQ((memory_use{all, 1}.left_for_job(9 * gibibyte, false)), 0);
}

TEST(jobs_to_evict, cover_the_shortfall_with_the_fewest_in_any_order) {
  std::mt19937_64 dice{1};
  for (int round = 0; round < 500; ++round) {
    const byte_count lacking = dice() % 300;
    std::vector all{trainer_with(1, lacking)};
    std::vector<byte_count> sizes(dice() % 6);
    for (byte_count& size : sizes) all.push_back(filler_with(all.size(), size = 1 + dice() % 100));

    const std::vector<std::uint64_t> chosen = jobs_to_evict(all);
    byte_count freed = 0;
    for (const std::uint64_t job : chosen) freed += sizes[job - 1];
    EXPECT_TRUE(freed >= lacking || chosen.size() == sizes.size());
    std::ranges::sort(sizes, std::greater{});
    std::size_t fewest = 0;
    for (byte_count sum = 0; sum < lacking && fewest < sizes.size();) sum += sizes[fewest++];
    EXPECT_EQ(chosen.size(), fewest);
    std::ranges::shuffle(all, dice);
    EXPECT_EQ(jobs_to_evict(all), chosen);
  }
}

TEST(peak_watch, needs_steps_without_a_rise) {
  peak_watch watch;
  peak_watch::progress seen{.peak = gibibyte, .has_steps = true};
  time_point now{};
  const auto known_after = [&](int looks, bool trains) {
    bool known = false;
    for (int look = 0; look < looks; ++look) {
      if (trains) ++seen.launches, ++seen.steps;
      known = watch.is_known(seen, now += 250ms);
    }
    return known;
  };
  EXPECT_FALSE(known_after(1000, false));
  EXPECT_TRUE(known_after(2, true));
  seen.peak += mebibyte;
  EXPECT_TRUE(known_after(1, true));
  seen.peak += gibibyte;
  seen.has_steps = false;
  EXPECT_FALSE(known_after(120, true));
  EXPECT_TRUE(known_after(1, true));
}

TEST(shortage, asks_only_while_fillers_could_cure_it_and_for_ten_seconds) {
  const time_point start{1h};
  const auto first_request = [&](std::optional<byte_count> size, byte_count evictable) {
    return shortage{size, start}.request(gibibyte, evictable, start);
  };
  EXPECT_EQ(first_request(2 * gibibyte, 4 * gibibyte), gibibyte + shortage::slack);
  EXPECT_EQ(first_request(6 * gibibyte, 4 * gibibyte), std::nullopt);
  EXPECT_EQ(first_request(std::nullopt, 4 * gibibyte), 1);
  EXPECT_EQ(first_request(std::nullopt, 0), std::nullopt);

  shortage lacking{2 * gibibyte, start};
  EXPECT_EQ(lacking.request(gibibyte, 4 * gibibyte, start + 5s), 4 * gibibyte);
  EXPECT_EQ(lacking.request(gibibyte, 2 * gibibyte, start + 5500ms), 0) << "a job has just gone";
  EXPECT_EQ(lacking.request(gibibyte, 2 * gibibyte, start + 10s), std::nullopt);
}

TEST(shortage, is_not_put_off_by_a_filler_that_keeps_freeing_and_allocating) {
  const time_point start{1h};
  const auto asks_without_a_break_after = [&](byte_count batch) {
    shortage lacking{2 * gibibyte, start};
    duration unasked{};
    for (int i = 0; i < 1000; ++i) {
      const byte_count evictable = 4 * gibibyte + (i % 2 == 0 ? batch : 0);
      if (lacking.request(0, evictable, start + i * 10ms).value_or(0) == 0) unasked = i * 10ms;
    }
    return unasked;
  };
  EXPECT_EQ(asks_without_a_break_after(2 * mebibyte), 0ns);
  EXPECT_LT(asks_without_a_break_after(gibibyte), 6s);
}

TEST(memory_ledger, counts_shared_memory_until_its_last_name_is_gone) {
  std::atomic<byte_count> total{0};
  memory_ledger ledger;
  const memory_name handle{memory_kind::handle, 7};
  ledger.add(handle, {std::make_shared<memory_charge>(total, 100)});
  ledger.add({memory_kind::mapping, 1000}, {.charge = ledger.find(handle), .extent = 100});
  EXPECT_EQ(ledger.mapped_at(1100), nullptr);
  ledger.add(handle, {ledger.mapped_at(1099)});
  (void)ledger.take(handle);
  memory_ledger::entries failed = ledger.take(handle);
  ledger.put_back(failed);
  (void)ledger.take_mappings(1000, 100);
  EXPECT_EQ(total, 100);
  (void)ledger.take(handle);
  EXPECT_EQ(total, 0);
}

}  // namespace
}  // namespace specinf
