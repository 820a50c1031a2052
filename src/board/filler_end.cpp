#include "board/filler_end.hpp"

#include <cerrno>

#include "board/system.hpp"

namespace specinf {
namespace {

constexpr duration pause_without_agent = 5ms;

}  // namespace

filler_end* filler_end::attach(const device_id& device) noexcept {
  auto* end = new (std::nothrow) filler_end;
  if (end == nullptr || !end->link_.open(role::filler, device, {})) {
    warn({"cannot make this filler's board: ", std::strerror(errno)});
    return nullptr;
  }
  end->link_.board().filler.online.set(number_from_environment(variable::online) == 1U);
  end->barrier_.emplace(end->link_.board().filler);
  return end;
}

verdict filler_end::ask(const launch_request& request, time_point now) noexcept {
  const agent_link::neighbours& seen = link_.seen();
  if (seen.adopted != adopted_) {
    adopted_ = seen.adopted;
    orders_version_ = 0;
    orders_ = {};
    barrier_->forget_trainers();
  }
  if (seen.roster == 0 || now > seen.orders->valid_until.get()) {
    return {.retry_at = now + pause_without_agent};
  }
  // The last orders stand while the next are being written.
  (void)seen.orders->current.load(orders_, orders_version_);
  if (orders_.mode == gate::open) {
    barrier_->pass(request, now);
    return {.admitted = true};
  }
  if (orders_.mode != gate::by_windows) return {};
  if (orders_.roster != seen.roster || seen.trainers.empty()) {
    return {.retry_at = now + pause_without_agent};
  }
  return barrier_->ask({seen.trainers, seen.fillers, orders_.chosen, orders_.terms}, request, now);
}

filler_end::admission filler_end::admit(const launch_request& request, std::string_view name,
                                        queue_progress* queue) noexcept {
  tenant_board& board = link_.board();
  for (bool held = false;; held = true) {
    std::unique_lock lock{link_.mutex()};
    const time_point now = clock_now();
    if (queue != nullptr) barrier_->confirm(queue->confirmed(), now);
    const verdict answer = ask(request, now);
    if (answer.admitted) {
      if (held) board.held_since.set({});
      const bool marks = queue != nullptr && barrier_->wants_marker();
      return {now, marks ? std::optional{barrier_->ticket()} : std::nullopt};
    }
    // Another thread's admission may have cleared it.
    if (board.held_since.get() == time_point{}) board.held_since.set(now);
    if (board.filler.wanted.get() > 0ns) {
      board.oversized_kernel.store(board_text::from(name));
      board.oversized_cost.set(request.cost);
      board.oversized_at.set(now);
    }
    const void* word = answer.wake_on != nullptr ? &answer.wake_on->offers : nullptr;
    lock.unlock();

    use_precise_timers();
    const duration span = std::min(answer.retry_at - now, barrier::longest_sleep);
    if (word != nullptr) {
      futex_wait(word, answer.offers_seen, span);  // Harmless if the board is unmapped meanwhile.
    } else {
      sleep_for(span);
    }
  }
}

void filler_end::finished(duration cost, duration took, time_point now) noexcept {
  const std::lock_guard lock{link_.mutex()};
  barrier_->finished(cost, took, now);
}

}  // namespace specinf
