#include "support/player/script.hpp"

#include <gtest/gtest.h>

#include "support/player/ptx.hpp"

namespace specinf::player {
namespace {

/// Three steps of 20 ms: compute, an all-reduce, compute that waits for it, and a stalled host.
trace data_parallel() {
  trace recorded{.names = {"gemm<float>", "ncclDevKernel_AllReduce"}};
  for (int step = 0; step < 3; ++step) {
    const duration start = step * 20ms;
    recorded.events.push_back({.start = start, .length = 4ms, .launch = start, .step = step});
    recorded.events.push_back({.start = start + 4ms,
                               .length = 5ms,
                               .launch = start + 1ms,
                               .name = 1,
                               .stream = 9,
                               .step = step,
                               .kind = event_kind::communication});
    recorded.events.push_back(
        {.start = start + 9ms + 10us, .length = 1ms, .launch = start + 2ms, .step = step});
  }
  return recorded;
}

TEST(player_script, keeps_whole_steps_and_slows_them) {
  const script played = script_of(data_parallel(), host_pace::recorded, 2);
  ASSERT_EQ(played.steps.size(), 2);
  EXPECT_EQ(played.launches.size(), 6);
  EXPECT_EQ(played.steps[1].length, 40ms);
  EXPECT_EQ(played.launches[0].kernels[0].length, 8ms);
}

TEST(player_script, a_kernel_that_starts_as_another_ends_waited_for_it) {
  const script played = script_of(data_parallel(), host_pace::recorded, 1);
  EXPECT_EQ(played.launches[1].after, 0);
  EXPECT_EQ(played.launches[2].after, 1);
  EXPECT_EQ(played.launches[2].host_time, 2ms);
  EXPECT_TRUE(played.launches[2].ends_step);
}

TEST(player_script, a_gap_that_the_device_does_not_explain_is_the_hosts) {
  trace recorded = data_parallel();
  recorded.events[2].start = 9ms + 21us;
  const script played = script_of(recorded, host_pace::recorded, 1);
  EXPECT_EQ(played.launches[2].after, std::nullopt);
  EXPECT_EQ(played.launches[2].host_time, 9ms + 21us);
}

TEST(player_script, with_the_host_ahead_a_stall_becomes_communication_across_the_loop) {
  const script played = script_of(data_parallel(), host_pace::ahead, 1);
  ASSERT_EQ(played.launches.size(), 8);
  const kernel& gap = played.launches[7].kernels[0];
  EXPECT_TRUE(played.functions[gap.function].communicates);
  EXPECT_EQ(gap.length, 10ms - 10us);
  EXPECT_EQ(played.launches[7].after, 6);
  EXPECT_EQ(played.launches[0].after, 7);
  for (const launch& each : played.launches) EXPECT_EQ(each.host_time, 0ns);
}

TEST(player_script, kernels_of_one_launch_call_are_a_graph) {
  const trace recorded{.names = {"a"},
                       .events = {{.start = 0us, .length = 5us, .correlation = 3},
                                  {.start = 7us, .length = 5us, .correlation = 3},
                                  {.start = 12us, .length = 5us, .correlation = 4}}};
  const script played = script_of(recorded, host_pace::recorded, 1);
  ASSERT_EQ(played.launches.size(), 2);
  ASSERT_EQ(played.launches[0].kernels.size(), 2);
  EXPECT_EQ(played.launches[0].kernels[0].length, 7us);
}

TEST(player_script, any_name_becomes_an_identifier) {
  EXPECT_EQ(entry_name({"void gemm<float>()"}, 3), "void_gemm_float____3");
  EXPECT_EQ(entry_name({"7\n"}, 0), "_7__0");
}

}  // namespace
}  // namespace specinf::player
