#include "support/driver/engine.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

namespace specinf::test_driver {
namespace {

constexpr time_point zero{1s};

/// One process's engine, on a clock that the test turns.
class driver_engine : public testing::Test {
 protected:
  ~driver_engine() override { unlink(chosen.state_file.c_str()); }

  operation_ptr submit(work_kind kind, duration length, duration at,
                       std::vector<operation_ptr> after = {}) {
    auto next = std::make_shared<operation>(operation{{kind, "", length}, 1, std::move(after)});
    device.submit(next, zero + at);
    return next;
  }

  void as_rival(const std::function<void(shared_state&)>& act) {
    const pid_t rival = fork();
    if (rival == 0) {
      shared_state its_view{chosen};
      act(its_view);
      _exit(0);
    }
    ASSERT_EQ(waitpid(rival, nullptr, 0), rival);
  }

  /// Another process books a turn, and is gone before it has used it.
  void rival_books(duration at, duration length) {
    device.advance(zero + at);
    as_rival([&](shared_state& rival) { (void)rival.book(0, zero + at, length); });
  }

  duration end_of(const operation_ptr& submitted) {
    device.advance(zero + 1s);
    EXPECT_TRUE(submitted->done);
    return submitted->end - zero;
  }

  settings chosen{.state_file = testing::TempDir() + "test-driver-" + std::to_string(getpid())};
  shared_state shared{chosen};
  timeline record{""};
  engine device{0, chosen, shared, record};
};

TEST_F(driver_engine, times_are_exact_however_late_anybody_looks) {
  const auto first = submit(work_kind::compute, 5ms, 0ms);
  const auto reduce = submit(work_kind::communication, 7ms, 1ms, {first});
  const auto beside = submit(work_kind::compute, 1ms, 2ms, {first});
  const auto last = submit(work_kind::compute, 1ms, 3ms, {reduce, beside});
  EXPECT_EQ(end_of(beside), 6ms);
  EXPECT_EQ(end_of(reduce), 12ms);
  EXPECT_EQ(end_of(last), 13ms);
  EXPECT_EQ(last->start - zero, 12ms);
}

TEST_F(driver_engine, a_rival_takes_a_slice_and_two_switches_out_of_a_long_kernel) {
  const auto kernel = submit(work_kind::compute, 3ms, 0ms);
  rival_books(1ms, 10ms);
  EXPECT_EQ(end_of(kernel), 3ms + chosen.slice + 2 * chosen.switch_cost);
}

TEST_F(driver_engine, a_process_that_keeps_launching_keeps_the_device_for_its_slice) {
  const auto first = submit(work_kind::compute, 500us, 0ms);
  rival_books(100us, 1ms);
  const auto second = submit(work_kind::compute, 1ms, 200us, {first});
  const auto past_the_slice = submit(work_kind::compute, 1ms, 300us, {second});
  EXPECT_EQ(end_of(second), 1500us);
  EXPECT_EQ(end_of(past_the_slice), 3500us + 2 * chosen.switch_cost);
}

TEST_F(driver_engine, a_rival_that_keeps_launching_puts_a_waiting_kernel_off) {
  rival_books(0ms, 500us);
  const auto kernel = submit(work_kind::compute, 1ms, 100us);
  as_rival([](shared_state& rival) {
    turn booked{zero, zero + 500us};
    rival.extend(0, booked, zero + 10ms, zero + 200us);
  });
  EXPECT_EQ(end_of(kernel), chosen.slice + chosen.switch_cost + 1ms);
}

TEST_F(driver_engine, a_kernel_starts_when_the_rival_before_it_is_done) {
  rival_books(0ms, 500us);
  const auto kernel = submit(work_kind::compute, 1ms, 100us);
  EXPECT_EQ(end_of(kernel), 1500us + chosen.switch_cost);
  EXPECT_EQ(kernel->start - zero, 500us + chosen.switch_cost);
}

TEST_F(driver_engine, a_rival_costs_nothing_while_communication_waits_for_peers) {
  const auto reduce = submit(work_kind::communication, 20ms, 0ms);
  rival_books(1ms, 1ms);
  EXPECT_EQ(end_of(reduce), 20ms);
}

TEST_F(driver_engine, a_rival_stretches_the_transfer) {
  const auto reduce = submit(work_kind::communication, 20ms, 0ms);
  rival_books(11ms, 1ms);
  EXPECT_EQ(end_of(reduce), 21ms + 2 * chosen.switch_cost);
}

TEST_F(driver_engine, communication_that_only_waits_still_holds_the_device) {
  submit(work_kind::communication, 20ms, 0ms);
  device.advance(zero + 1ms);
  EXPECT_EQ(shared.book(0, zero + 1ms, 1us).start - zero, chosen.slice);
}

TEST_F(driver_engine, under_overlap_a_rival_costs_nothing) {
  chosen.overlap = true;
  const auto kernel = submit(work_kind::compute, 3ms, 0ms);
  rival_books(1ms, 10ms);
  EXPECT_EQ(end_of(kernel), 3ms);
}

TEST_F(driver_engine, asks_to_be_woken_for_an_effect_and_not_when_idle) {
  const auto kernel = submit(work_kind::compute, 700us, 0ms);
  device.submit(std::make_shared<operation>(operation{{.effect = [] {}}, 1, {kernel}}), zero);
  EXPECT_EQ(device.next_duty() - zero, 700us);
  device.advance(zero + 700us);
  EXPECT_EQ(device.next_duty(), never);
}

}  // namespace
}  // namespace specinf::test_driver
