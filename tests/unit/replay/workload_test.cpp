#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "replay/run.hpp"
#include "unit/replay/jobs.hpp"

namespace specinf::replay::testing {
namespace {

TEST(synthetic, pipelines_have_the_textbook_bubble) {
  for (const std::string schedule : {"gpipe", "1f1b"}) {
    const auto stages = synthetic_training("synthetic:" + schedule +
                                           ",stages=4,microbatches=9,transfer=1us,optimizer=1us");
    ASSERT_EQ(stages.size(), 4U);
    for (const training_script& stage : scripts_of(stages, 0.5, cutting::by_step)) {
      EXPECT_NEAR(stage.mean_step / 1ms, (9 + 3) * 60, 0.1) << schedule;
      EXPECT_NEAR(stage.steps[0].bubble_time / stage.mean_step, 3.0 / 12, 0.001) << schedule;
    }
  }
}

TEST(synthetic, only_1f1b_starts_backward_before_its_last_forward) {
  for (const auto& [schedule, forwards] : {std::pair{"gpipe", 8}, {"1f1b", 4}}) {
    const trace first = synthetic_training(std::string{"synthetic:"} + schedule).front().recorded;
    int seen = 0;
    for (const device_event& event : first.events) {
      if (first.name_of(event) == "backward 0") break;
      seen += first.name_of(event) == "forward 0" ? 1 : 0;
    }
    EXPECT_EQ(seen, forwards) << schedule;
  }
}

TEST(synthetic, tensor_parallel_has_four_all_reduces_in_a_layer) {
  const auto inputs = synthetic_training("synthetic:tensor-parallel,layers=10,allreduce=1ms");
  const training_script script = scripts_of(inputs, 0.5, cutting::by_step).front();
  EXPECT_EQ(script.steps[0].bubble_time, 40ms);
  EXPECT_EQ(script.mean_step, 40ms + 90ms + 10ms);
}

TEST(training, draws_every_complete_step_and_jitters_only_bubbles) {
  trace_writer writer;
  for (const duration bubble : {10ms, 20ms, 30ms, 40ms})
    add_layers(writer.next_step()).idle(bubble);
  scenario job{.training = scripts_of({{writer.made()}}, 0.5, cutting::by_step),
               .constants = {.jitter = 0}};
  std::set<double> lengths;
  for (job.constants.seed = 0; job.constants.seed < 50; ++job.constants.seed) {
    lengths.insert(run(job, {strategy::exclusive}).elapsed / 1ms);
  }
  EXPECT_EQ(lengths, (std::set<double>{14, 24, 34}));

  job.training.front().steps.resize(1);
  job.constants.jitter = 0.1;
  constexpr int runs = 2000;
  double sum = 0;
  double squares = 0;
  for (job.constants.seed = 0; job.constants.seed < runs; ++job.constants.seed) {
    const double error = run(job, {strategy::exclusive}).elapsed / 1ms - 14;
    sum += error;
    squares += error * error;
  }
  EXPECT_NEAR(sum / runs, 0, 0.1);
  EXPECT_NEAR(std::sqrt(squares / runs), 1, 0.07);
}

TEST(training, keeps_a_side_streams_wait_when_a_step_starts_amid_its_kernels) {
  trace_writer writer;
  for (int i = 0; i < 3; ++i) {
    add_layers(writer.next_step().compute(1us));
    for (const duration length : {10us, 20us}) {
      // Launched long ago. The second starts after the next step's first kernel.
      device_event& side = writer.compute(length).last();
      side.stream = 9;
      side.launch = side.start - 3ms;
      if (length == 10us && i < 2) writer.next_step().compute(1us);
    }
  }
  const training_script script = scripts_of({{writer.made()}}, 0.5, cutting::by_step).front();
  EXPECT_EQ(script.steps[1].calls[1].front().work.kind, work_kind::wait);
}

TEST(training, treats_a_pipelines_optimizer_as_compute) {
  trace timeline = trace_writer{}.compute(10ms).idle(20ms).compute(10ms).made();
  timeline.kind = trace_kind::operations;
  timeline.optimizer_work = {{15ms, 25ms}};
  const scenario job = as_recorded(timeline);
  const step& only = job.training.front().steps.front();
  EXPECT_EQ(phase_before(only.phases, 20ms)->kind, phase_kind::compute);
  EXPECT_EQ(phase_before(only.phases, 12ms)->kind, phase_kind::free);
  EXPECT_GE(only.calls.front().size(), 120U);
}

TEST(filler, keeps_its_host_gaps) {
  const filler_script script = filler_script_of(
      trace_writer{}.compute(10us).idle(90us).compute(10us).idle(90us).compute(10us).made());
  EXPECT_EQ(script.work, 30us);
  EXPECT_EQ(script.alone, 310us);
}

TEST(filler, leaves_out_a_warm_up_and_kernels_without_a_launch) {
  trace_writer writer;
  writer.compute(5ms).idle(1s).compute(3ms).last().launch = device_event::no_launch;
  EXPECT_EQ(filler_script_of(writer.compute(1ms).made()).work, 1ms);
}

TEST(filler, counts_and_awaits_cpu_operators_as_the_cpu_back_end_does) {
  trace recorded = trace_writer{}.compute(300us).idle(20us).compute(1ms).made();
  recorded.kind = trace_kind::cpu;
  for (device_event& each : recorded.events) each.launch = each.start;
  const filler_script script = filler_script_of(recorded);
  EXPECT_EQ(script.launches.at(0).blocks, 300U);
  EXPECT_TRUE(script.launches.at(1).after_drain);
  EXPECT_EQ(script.launches.at(1).gap, 20us);
}

TEST(filler, runs_at_full_speed_on_an_idle_device) {
  const auto training = trace_writer{}.compute(1us).idle(10s).compute(1us);
  for (const std::string parameters : {"kernel=2ms", "kernel=10us,gap=70us"}) {
    scenario job = as_recorded(training.made(), {.mode = sharing::mps});
    job.filler = filler_of(parameters);
    EXPECT_NEAR(run(job, {strategy::coexec}).offline_share, 1, 0.001) << parameters;
  }
}

TEST(filler, gains_from_instances_only_while_it_leaves_the_device_idle) {
  const auto training = trace_writer{}.compute(1us).idle(2s).compute(1us);
  scenario job = as_recorded(training.made(), {.mode = sharing::mps, .interference = 1});
  job.instances = 4;
  job.filler = filler_of("kernel=10us,gap=100us");
  EXPECT_NEAR(run(job, {strategy::coexec}).offline_share, 4, 0.05);
  job.filler = filler_of("kernel=1ms");
  EXPECT_NEAR(run(job, {strategy::coexec}).offline_share, 1, 0.01);
}

}  // namespace
}  // namespace specinf::replay::testing
