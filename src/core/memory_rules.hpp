#pragma once

// How trainers and fillers divide a device's memory.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/time.hpp"

namespace specinf {

using byte_count = std::uint64_t;

inline constexpr byte_count mebibyte = byte_count{1} << 20;
/// More than any device has, and small enough that sums of it cannot overflow.
inline constexpr byte_count most_bytes = byte_count{1} << 48;
/// What the default cap leaves free above the trainers' peak.
inline constexpr byte_count memory_margin = 2048 * mebibyte;
/// Counted for each context: its own state, its loaded code and its kernels' local memory.
inline constexpr byte_count context_allowance = 512 * mebibyte;

/// What one process holds on one device.
struct holding {
  std::uint64_t job = 0;
  std::int32_t pid = 0;  ///< As it numbers itself.
  std::uint16_t is_filler = 0;
  std::uint8_t has_allocated = 0;  ///< More than a context, at some time.
  std::uint8_t growing = 0;        ///< A trainer that computes, and whose peak is not known yet.
  byte_count device_size = 0;
  byte_count used = 0;
  byte_count peak = 0;
  byte_count cap = 0;        ///< Of a filler's job.
  byte_count shortfall = 0;  ///< What a trainer lacks, and waits for.
};

/// The sums over all holdings on a device.
struct memory_use {
  explicit memory_use(std::span<const holding> all, std::uint64_t own_job = 0) noexcept;

  /// What all fillers together may hold.
  [[nodiscard]] byte_count room(bool keeps_margin) const noexcept;
  /// For a job that names no cap: the room that other jobs have left.
  [[nodiscard]] byte_count default_cap() const noexcept;
  /// What the job may still take. Nothing while a trainer waits.
  [[nodiscard]] byte_count left_for_job(byte_count cap, bool keeps_margin) const noexcept;

  byte_count device_size = 0;
  byte_count trainers = 0;
  byte_count trainers_peak = 0;
  byte_count shortfall = 0;
  byte_count fillers = 0;
  byte_count evictable = 0;  ///< Of the fillers that belong to a job, and so have a launcher.
  byte_count job = 0;
  byte_count job_cap = 0;  ///< Zero if no process of the job has one yet.
  bool job_has_allocated = false;
  bool has_trainer = false;
  bool growing = false;
};

[[nodiscard]] constexpr byte_count less(byte_count amount, byte_count taken) noexcept {
  return amount > taken ? amount - taken : 0;
}

[[nodiscard]] constexpr byte_count rounded_up(byte_count amount, byte_count unit) noexcept {
  return amount >= most_bytes ? most_bytes : (amount + unit - 1) / unit * unit;
}

/// The fewest jobs that cover the trainers' shortfall. Every launcher finds the same ones.
[[nodiscard]] std::vector<std::uint64_t> jobs_to_evict(std::span<const holding> all);

/// Decides when a trainer's peak is known: it has stopped rising while training went on. Time
/// alone proves nothing, since a trainer that reads its checkpoint is quiet too.
class peak_watch {
 public:
  static constexpr std::uint64_t steady_steps = 2;
  static constexpr duration steady_time = 500ms;
  /// Of launching, for a trainer whose steps are not found.
  static constexpr duration steady_time_without_steps = 30s;

  struct progress {
    byte_count peak = 0;
    std::uint64_t launches = 0;
    std::uint64_t steps = 0;
    bool has_steps = false;
  };
  /// Call it a few times a second.
  [[nodiscard]] bool is_known(const progress& seen, time_point now) noexcept;

 private:
  progress at_rise_;
  std::uint64_t launches_ = 0;
  std::optional<time_point> looked_;
  duration launching_{};  ///< Since the last rise.
  bool known_ = false;
};

/// A trainer's side of an eviction: whether to go on waiting, and how much to ask for.
class shortage {
 public:
  static constexpr duration longest_wait = 10s;
  /// A process's memory comes back some time after it has ended.
  static constexpr duration release_time = 2s;
  /// If no job has gone by then, its launcher may be stopped: others are asked too.
  static constexpr duration patience = 4s;
  /// The driver may need this much more than was asked for.
  static constexpr byte_count slack = 32 * mebibyte;

  /// `size` is nothing if the call does not say what it needs.
  shortage(std::optional<byte_count> size, time_point now) noexcept
      : size_(size), deadline_(now + longest_wait), asked_at_(now) {}

  /// The shortfall to publish, or nothing if waiting cannot help.
  [[nodiscard]] std::optional<byte_count> request(byte_count free, byte_count evictable,
                                                  time_point now) noexcept;
  [[nodiscard]] bool timed_out(time_point now) const noexcept { return now >= deadline_; }

 private:
  std::optional<byte_count> size_;
  time_point deadline_;
  time_point asked_at_;
  byte_count evictable_ = 0;
};

}  // namespace specinf
