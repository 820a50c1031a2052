#include "launcher/copy_runner.hpp"

#include <sys/wait.h>

#include <utility>

#include "board/system.hpp"
#include "common/text.hpp"
#include "common/units.hpp"
#include "launcher/free_port.hpp"
#include "launcher/process.hpp"

namespace specinf {
namespace {

/// What a command leaves behind has this long to end by itself, and then this long after SIGTERM.
constexpr duration time_to_follow = 1s;
constexpr duration time_to_comply = 3s;

std::string label_of(const filler_copy& copy, const copy_info& info, int replicas) {
  if (info.count == 1) return "the command";
  const std::string which = replicas > 1 ? "copy " + std::to_string(info.index) : "the copy";
  return copy.device ? which + " on " + copy.device->name() : which;
}

}  // namespace

copy_runner::copy_runner(filler_copy copy, copy_info info, const surroundings& job)
    : copy_(std::move(copy)),
      info_(std::move(info)),
      job_(job),
      label_(label_of(copy_, info_, job.options.replicas)) {}

void copy_runner::start() {
  started_at_ = clock_now();
  try {
    filler_copy copy = copy_;
    if (job_.options.serves) {
      info_.port = free_loopback_port();
      fill_in(copy.command, port_placeholder, info_.port);
    }
    process_.emplace(copy, job_.setting, job_.inbox);
  } catch (const std::exception& error) {
    if (runs_ == 0) throw;
    say(label_ + " could not start again: " + error.what());
    next_start_ = started_at_ + back_off_.after_run_of({});
    return;
  }
  next_start_ = ended_at_ = kill_at_ = std::nullopt;
  eviction_.reset();
  info_.restarts = runs_++;
  job_.observer.on_start(info_);
}

bool copy_runner::tend(bool may_terminate) {
  if (!process_) return false;
  process_->update();
  if (const std::optional<int> status = process_->wait_status(); status && !ended_at_) {
    note_end(*status);
  }
  if (process_->gone()) {
    process_.reset();
    return false;
  }
  const time_point now = clock_now();
  if (kill_at_) {
    // Again and again, since a member may fork between the look and the signal.
    if (now >= *kill_at_) process_->signal_all(SIGKILL);
    return false;
  }
  if (!ended_at_ || now < *ended_at_ + time_to_follow || !may_terminate) return false;
  say("ending the processes that " + label_ + " left behind");
  terminate();
  return true;
}

void copy_runner::note_end(int status) {
  const time_point now = clock_now();
  ended_at_ = now;
  const bool evicted = eviction_ && status != 0;
  const copy_ending ending{
      status, evicted ? "was evicted: " + *eviction_ : ending_of(status), evicted,
      deserves_restart(status) && (evicted || !job_.observer.gives_up_on(info_))};
  if (ending.comes_back) {
    const duration pause = back_off_.after_run_of(now - started_at_);
    next_start_ = now + pause;
    say(label_ + " " + ending.text + "; it starts again in " + format_duration(pause) +
        (evicted ? " at the earliest" : ""));
  } else {
    outcome_ = dismissed_ ? 0 : status;
    if (evicted) {
      say(label_ + " " + ending.text + (retired_ ? "" : "; --restart would bring it back"));
    } else if (*outcome_ != 0 && info_.count > 1) {
      say(label_ + " " + ending.text);
    }
  }
  job_.observer.on_end(info_, ending);
}

bool copy_runner::deserves_restart(int status) const {
  if (!job_.options.restart || retired_ || (runs_ == 1 && could_not_run(status))) return false;
  return status != 0 || job_.options.serves;
}

void copy_runner::terminate() {
  if (!process_ || kill_at_) return;
  kill_at_ = clock_now() + time_to_comply;
  process_->signal_all(SIGTERM);
  resume();
}

void copy_runner::pass_on(int number, bool sent_to_group) {
  if (process_) process_->pass_on(number, sent_to_group);
}

void copy_runner::resume() {
  if (process_) process_->signal_all(SIGCONT);
}

bool copy_runner::evict(std::string reason) {
  if (!process_ || eviction_) return false;
  eviction_ = std::move(reason);
  kill_at_ = clock_now();
  process_->signal_all(SIGKILL);
  return true;
}

void copy_runner::dismiss() {
  retire(0);
  dismissed_ = true;
  terminate();
}

void copy_runner::retire(int status) {
  retired_ = true;
  if (std::exchange(next_start_, std::nullopt)) outcome_ = status;
}

bool copy_runner::due() const { return !process_ && next_start_ && clock_now() >= *next_start_; }

std::vector<process_info> copy_runner::processes() {
  return process_ ? process_->tree().members() : std::vector<process_info>{};
}

}  // namespace specinf
