#include "launcher/supervisor.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <cstring>

#include "board/system.hpp"
#include "common/text.hpp"
#include "launcher/process.hpp"

namespace specinf {
namespace {

constexpr duration lift_to_end = 1s;
/// Enough for a handler to run. The signal may be routine, and training pays for each lift.
constexpr duration lift_to_handle = 200ms;
/// What a command leaves behind has this long to end by itself, and then this long after SIGTERM.
constexpr duration time_to_follow = 1s;
constexpr duration time_to_comply = 3s;
constexpr duration look_period = 1s;
constexpr duration stop_check_period = 20ms;

std::string ending_of(int wait_status) {
  return WIFEXITED(wait_status)
             ? "exited with status " + std::to_string(WEXITSTATUS(wait_status))
             : "was ended by a signal (" + std::string{strsignal(WTERMSIG(wait_status))} + ")";
}

}  // namespace

supervisor::supervisor(agent_contact& agent, const placement& layout, device_kind kind)
    : agent_(agent),
      layout_(layout),
      watch_(kind, [](int pid) { return process_file(pid, "maps"); }) {}

int supervisor::run(const std::vector<filler_copy>& copies, filler_priority priority) {
  agent_.job().started = true;
  report();
  for (const filler_copy& copy : copies) {
    children_.push_back({copies.size() > 1 ? "the copy on " + copy.device->name() : "the command",
                         filler_process{copy, priority, inbox_}});
  }
  group_witness witness;
  release_inherited_descriptors();
  while (!std::ranges::all_of(children_, [](const child& each) { return each.process.gone(); })) {
    const std::optional<int> number =
        inbox_.next(stop_request_ ? stop_check_period : report_period);
    if (number && *number != SIGCHLD) on_signal(*number, witness.also_got(*number));
    for (child& each : children_) tend(each);
    report();
    follow_stop();
  }
  const bool ran = outcome_ != W_EXITCODE(not_found_status, 0) &&
                   outcome_ != W_EXITCODE(not_executable_status, 0);
  if (ran && !ever_attached_) {
    const std::optional<job_answer> last = agent_.report();
    if (last && !last->ever_attached) say(watch_.never_attached_warning());
  }
  return outcome_;
}

void supervisor::on_signal(int number, bool sent_to_group) {
  if (stops_by_default(number)) stop_request_ = number;
  if (number == SIGCONT) stop_request_.reset();
  for (child& each : children_) each.process.pass_on(number, sent_to_group);
  if (ends_by_default(number)) lift_gate_for(number);
}

/// A held thread runs no Python handler. A lift is never prolonged, whatever signals follow.
void supervisor::lift_gate_for(int number) {
  if (agent_.job().lifted) return;
  const auto catches = [number](const process_info& process) {
    return (signal_masks{process.pid}.caught & signal_masks::bit(number)) != 0;
  };
  if (number == SIGINT || number == SIGTERM) {
    lifted_until_ = clock_now() + lift_to_end;
  } else if (std::ranges::any_of(all_processes(), catches)) {
    const bool asks_to_end = number == SIGHUP || number == SIGQUIT;
    lifted_until_ = clock_now() + (asks_to_end ? lift_to_end : lift_to_handle);
  }
}

/// The shell watches us, not the filler, so we stop when the filler has, and not before.
void supervisor::follow_stop() {
  const auto running = [](const child& each) { return each.process.running(); };
  const auto ended = [](const child& each) { return each.ended_at.has_value(); };
  if (!stop_request_ || std::ranges::any_of(children_, running)) return;
  const int number = *std::exchange(stop_request_, std::nullopt);
  if (std::ranges::all_of(children_, ended) || inbox_.stop_by(number)) return;
  for (child& each : children_) each.process.tree().signal(SIGCONT);
}

void supervisor::tend(child& each) {
  each.process.update();
  const std::optional<int> status = each.process.wait_status();
  if (!status) return;
  const time_point now = clock_now();
  if (!each.ended_at) {
    each.ended_at = now;
    if (outcome_ == 0) outcome_ = *status;
    if (*status != 0 && children_.size() > 1) say(each.label + " " + ending_of(*status));
  }
  if (each.process.gone()) return;
  if (each.terminated_at) {
    if (now >= *each.terminated_at + time_to_comply) each.process.tree().signal(SIGKILL);
  } else if (now >= *each.ended_at + time_to_follow && !agent_.job().lifted) {
    each.terminated_at = now;
    say("ending the processes that " + each.label + " left behind");
    each.process.tree().signal(SIGTERM);
    each.process.tree().signal(SIGCONT);
    lift_gate_for(SIGTERM);
  }
}

void supervisor::report() {
  const time_point now = clock_now();
  if (now >= next_look_) {
    next_look_ = now + look_period;
    attach_watch::findings found = watch_.look(all_processes(), ever_attached_);
    for (const std::string& line : found.news) say(line);
    agent_.job().unattached = std::move(found.unattached);
  }
  agent_.job().lifted = now < lifted_until_;
  const std::optional<job_answer> answer = agent_.report();
  if (!answer) return;
  ever_attached_ = ever_attached_ || answer->ever_attached;
  if (advised_) return;
  if (const std::optional<std::string> advice = layout_.advice(answer->trainer_devices)) {
    say(*advice);
    advised_ = true;
  }
}

std::vector<process_info> supervisor::all_processes() {
  std::vector<process_info> all;
  for (child& each : children_) {
    if (each.process.gone()) continue;
    const std::vector<process_info> members = each.process.tree().members();
    all.insert(all.end(), members.begin(), members.end());
  }
  return all;
}

}  // namespace specinf
