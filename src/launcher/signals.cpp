#include "launcher/signals.hpp"

#include <unistd.h>

#include <cstdlib>
#include <system_error>

#include "launcher/descriptors.hpp"
#include "launcher/process.hpp"
#include "launcher/process_tree.hpp"

namespace specinf {
namespace {

sigset_t all_signals() {
  sigset_t all{};
  sigfillset(&all);
  return all;
}

bool is_pending(int number) {
  sigset_t pending{};
  sigpending(&pending);
  return sigismember(&pending, number) == 1;
}

}  // namespace

signal_masks::signal_masks(int pid) {
  const std::string status = process_file(pid, "status");
  const auto mask = [&status](std::string_view label) -> std::uint64_t {
    const std::size_t at = status.find(label);
    return at == std::string::npos ? 0 : std::strtoull(&status[at + label.size()], nullptr, 16);
  };
  pending = mask("\nShdPnd:");
  ignored = mask("\nSigIgn:");
  caught = mask("\nSigCgt:");
}

// While SIGCHLD is ignored, a child's exit status is thrown away.
signal_inbox::signal_inbox() : inherited_on_child_(std::signal(SIGCHLD, SIG_DFL)) {
  const sigset_t all = all_signals();
  sigprocmask(SIG_SETMASK, &all, &inherited_mask_);
}

std::optional<int> signal_inbox::next(duration at_most) {
  const sigset_t all = all_signals();
  const timespec timeout{at_most / 1s, (at_most % 1s).count()};
  siginfo_t about{};
  const int number = sigtimedwait(&all, &about, &timeout);
  if (number < 0 || (about.si_code == SI_USER && about.si_pid == getpid())) return std::nullopt;
  return number;
}

bool signal_inbox::stop_by(int number) {
  if (is_pending(SIGCONT)) return true;  // Stopping now would discard it.
  sigset_t others = all_signals();
  sigdelset(&others, number);
  raise(number);
  sigset_t before{};
  sigprocmask(SIG_SETMASK, &others, &before);
  sigprocmask(SIG_SETMASK, &before, nullptr);
  return is_pending(SIGCONT);
}

void signal_inbox::restore() const {
  std::signal(SIGCHLD, inherited_on_child_);
  sigprocmask(SIG_SETMASK, &inherited_mask_, nullptr);
}

group_witness::group_witness() { start(); }
group_witness::~group_witness() { end(); }

void group_witness::start() {
  try {
    pid_ = fork_child(SIGKILL, []() -> int {
      rename_process("signal-witness");
      close_all_but(-1);
      while (true) pause();
    });
  } catch (const std::system_error&) {
    pid_.reset();  // Every signal then counts as ours alone, which at worst doubles it.
  }
}

void group_witness::end() {
  if (pid_) kill_child(*pid_);
}

bool group_witness::also_got(int number) {
  // Linux signals a group's youngest process first, so the witness has it by now.
  if (const std::uint64_t piled = pid_ ? signal_masks{*pid_}.pending : 0; piled != 0) {
    const int spent = *pid_;
    start();
    // What came while the witnesses changed over reached only the old one.
    const std::uint64_t until_now = signal_masks{spent}.pending;
    seen_ |= piled | (until_now & ~(pid_ ? signal_masks{*pid_}.pending : 0));
    kill_child(spent);
  }
  const std::uint64_t bit = signal_masks::bit(number);
  const bool seen = (seen_ & bit) != 0;
  // A repeat that the old witness merged with this one is still to come out of the inbox.
  if (!is_pending(number)) seen_ &= ~bit;
  return seen;
}

void catch_up_with(int parent) {
  const std::uint64_t missed = signal_masks{parent}.pending;
  for (int number = 1; number < SIGRTMIN; ++number) {
    if ((missed & signal_masks::bit(number)) != 0) kill(getpid(), number);
  }
}

void discard_pending_signals() {
  const sigset_t all = all_signals();
  const timespec at_once{};
  while (sigtimedwait(&all, nullptr, &at_once) > 0) {
  }
}

}  // namespace specinf
