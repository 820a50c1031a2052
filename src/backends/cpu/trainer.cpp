#include "backends/cpu/trainer.hpp"

#include "board/system.hpp"
#include "core/cpu_blocks.hpp"
#include "core/hash.hpp"

namespace specinf::cpu {
namespace {

/// A thread that runs this many operators while the driving thread runs none takes its place.
constexpr int operators_to_take_over = 512;
/// Longer than a data loader's stall, in which its workers need the cores.
constexpr duration dormant_after = 2s;
constexpr duration dormancy_period = 250ms;

struct thread_state {
  bool computes = false;  ///< It is in an operator, and a wait there is for other threads' work.
  bool counted = false;   ///< Among the others that run an operator.
};
thread_local thread_state this_thread;

bool communicates(std::string_view name) noexcept {
  return name.starts_with("c10d") || name.starts_with("_c10d") || name == "record_param_comms";
}

}  // namespace

trainer::trainer(trainer_end& end, const settings& chosen)
    : end_(end), state_(end.state()), windows_(state_, chosen.costs) {
  state_.confirmed_until.set(never);  // The threads that compute close the window themselves.
}

void trainer::begin(std::string_view name) noexcept {
  const time_point now = clock_now();
  this_thread.computes = !communicates(name);
  std::unique_lock lock{mutex_};
  state_.launches.add(1);
  state_.blocks.add(cpu_blocks::of_trainer_operator);
  state_.last_launch.set(now);
  // The driving thread's operators are not counted, so it keeps its place while it runs one.
  if (driver_ == &this_thread || driver_ == nullptr ||
      (!driver_in_operator_.get() && ++operators_by_others_ >= operators_to_take_over)) {
    driver_ = &this_thread;
    driver_in_operator_.set(true);
    observe_waits(this);
    operators_by_others_ = 0;
    resting_ = false;
    rests_ = 0;
    sites_.launched(hash_of(name), now);
    if (sites_.steps() != state_.steps.get()) state_.last_step.store(sites_.last_step());
    state_.steps.set(sites_.steps());
    state_.step_time.set(sites_.step_time());
  } else {
    this_thread.counted = true;
    ++others_running_;
  }
  dormant_ = false;
  update_window(std::move(lock));
}

void trainer::nested(std::string_view name) noexcept {
  // A compiled region or an autograd function may hold a collective and the wait for it.
  if (communicates(name)) this_thread.computes = false;
}

void trainer::end() noexcept {
  this_thread.computes = false;
  if (!std::exchange(this_thread.counted, false)) return driver_in_operator_.set(false);
  std::unique_lock lock{mutex_};
  --others_running_;
  update_window(std::move(lock));
}

bool trainer::wait_begins() noexcept {
  if (this_thread.computes) return false;
  std::unique_lock lock{mutex_};
  if (driver_ != &this_thread) return false;
  resting_ = true;
  update_window(std::move(lock));
  return true;
}

void trainer::wait_ends() noexcept {
  std::unique_lock lock{mutex_};
  resting_ = dormant_ = false;
  update_window(std::move(lock));
}

void trainer::update_window(std::unique_lock<std::mutex> lock) noexcept {
  const bool free = (resting_ || dormant_) && others_running_ == 0;
  if (free == windows_.is_open()) return;
  const time_point now = clock_now();
  if (free) {
    const site after = sites_.current();
    ++rests_;
    windows_.open({mixed(after.pattern, rests_), mixed(after.id, rests_)}, wait_kind::blocked, now,
                  state_.epoch.load());
    lock.unlock();
    end_.wake_fillers();
    return;
  }
  windows_.close(now, wait_kind::blocked, end_.filling_now());
  const std::optional<bubble> ended = windows_.end_bubble(now);
  lock.unlock();
  if (ended) end_.log(*ended);
}

void trainer::watch_for_dormancy() noexcept {
  duration used = processor_time(CLOCK_PROCESS_CPUTIME_ID);
  duration quiet = 0ns;
  for (;;) {
    sleep_for(dormancy_period);
    const duration before = std::exchange(used, processor_time(CLOCK_PROCESS_CPUTIME_ID));
    quiet = used - before < dormancy_period / 50 ? quiet + dormancy_period : 0ns;
    std::unique_lock lock{mutex_};
    dormant_ = quiet >= dormant_after && clock_now() - state_.last_launch.get() >= dormant_after;
    update_window(std::move(lock));
  }
}

}  // namespace specinf::cpu
