#include "support/driver/shared_state.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <system_error>

namespace specinf::test_driver {
namespace {

constexpr unsigned seats = 64;  // Leaves 58 bits of a booking for the time: nine years of uptime.

struct flock lock_of(unsigned seat) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = seat, .l_len = 1};
}

}  // namespace

struct shared_state::layout {
  std::atomic<std::uint64_t> last_booking[most_devices];
  std::atomic<duration::rep> turn_start[most_devices][seats];
  std::atomic<std::int64_t> memory[seats][most_devices];
  std::atomic<duration::rep> booked_time[most_devices];
};

shared_state::shared_state(const settings& chosen, part played)
    : settings_{chosen},
      file_{chosen.state_file.empty()
                ? memfd_create("test-driver", MFD_CLOEXEC)
                : open(chosen.state_file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)} {
  void* page = file_ < 0 || ftruncate(file_, sizeof(layout)) != 0
                   ? MAP_FAILED
                   : mmap(nullptr, sizeof(layout), PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0);
  if (page == MAP_FAILED) {
    throw std::system_error(errno, std::generic_category(), "TEST_DRIVER_STATE");
  }
  shared_ = static_cast<layout*>(page);
  if (played == watching) {
    seat_ = 0;
    return;
  }
  for (auto lock = lock_of(seat_); fcntl(file_, F_SETLK, &lock) != 0; lock = lock_of(seat_)) {
    if (++seat_ == seats) throw std::runtime_error("63 processes at most share TEST_DRIVER_STATE");
  }
  for (auto& bytes : shared_->memory[seat_]) bytes = 0;
}

std::uint64_t shared_state::booking_until(time_point end) const {
  return static_cast<std::uint64_t>(end.time_since_epoch().count()) * seats + seat_;
}

turn shared_state::book(int device, time_point ready, duration demand) {
  if (settings_.overlap) return {ready, never};
  auto& last = shared_->last_booking[device];
  for (std::uint64_t before = last;;) {
    const bool switches = before != 0 && before % seats != seat_;
    const time_point start = std::max(ready, time_point{duration{before / seats}}) +
                             (switches ? settings_.switch_cost : 0ns);
    const turn next{start, start + std::min(demand, settings_.slice)};
    if (last.compare_exchange_weak(before, booking_until(next.end))) {
      shared_->turn_start[device][seat_] = start.time_since_epoch().count();
      shared_->booked_time[device] += (next.end - start).count();
      return next;
    }
  }
}

void shared_state::extend(int device, turn& booked, time_point end, time_point now) {
  end = std::min(end, booked.start + settings_.slice);
  if (end <= booked.end) return;
  std::uint64_t ours = booking_until(booked.end);
  if (!shared_->last_booking[device].compare_exchange_strong(ours, booking_until(end))) {
    if (booked.end <= now) return;
    const duration::rep delay = (end - booked.end).count();
    shared_->last_booking[device] += static_cast<std::uint64_t>(delay) * seats;
    for (auto& start : shared_->turn_start[device]) {
      if (start >= booked.end.time_since_epoch().count()) start += delay;
    }
  }
  shared_->booked_time[device] += (end - booked.end).count();
  booked.end = end;
}

duration shared_state::booked_time(int device) const {
  return duration{shared_->booked_time[device]};
}

void shared_state::follow(int device, turn& booked) const {
  const time_point start{duration{shared_->turn_start[device][seat_]}};
  booked = {start, start + (booked.end - booked.start)};
}

void shared_state::add_memory(int device, std::int64_t bytes) {
  shared_->memory[seat_][device] += bytes;
}

std::size_t shared_state::free_memory(int device) const {
  std::size_t used = 0;
  for (unsigned seat = 1; seat < seats; ++seat) {
    const std::int64_t bytes = shared_->memory[seat][device];
    if (bytes == 0) continue;
    auto lock = lock_of(seat);
    // This form also shows the process's own lock, as NVML must.
    if (seat == seat_ || (fcntl(file_, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK)) {
      used += static_cast<std::size_t>(bytes);
    }
  }
  return settings_.memory - std::min(used, settings_.memory);
}

}  // namespace specinf::test_driver
