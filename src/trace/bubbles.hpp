#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "trace/trace.hpp"

namespace specinf::analysis {

/// Where several apply, a communication kernel comes first, and then the rest in this order.
enum class cause : std::uint8_t {
  data_loader,
  communication,  ///< A transfer, or the wait for a peer.
  other_work,     ///< The device is busy with something that is no kernel, such as a copy.
  host,
};
inline constexpr std::array all_causes{cause::communication, cause::host, cause::data_loader,
                                       cause::other_work};

struct time_by_cause {
  std::array<duration, all_causes.size()> times{};

  duration& operator[](cause why) { return times[static_cast<std::size_t>(why)]; }
  duration operator[](cause why) const { return times[static_cast<std::size_t>(why)]; }
  [[nodiscard]] duration total() const;
  time_by_cause& operator+=(const time_by_cause& more);
};

struct bubble_part {
  interval span;
  cause why = cause::host;
  /// If a communication kernel runs throughout: from when to when such kernels run unbroken.
  std::optional<interval> kernel;
  bool busy = false;  ///< With work that is no kernel, but needs the device as one does.
};

/// From the first kernel's start to the last one's end. In a pipeline's timeline only forward and
/// backward operations count.
[[nodiscard]] interval kernel_span(const trace& rank);

/// The stretches, apart and in order, from the first to the last piece of work of one launch.
[[nodiscard]] std::vector<interval> graph_spans(const trace& rank);

/// Calls `visit`, in order of time, for each longest stretch of `kernel_span` in which no compute
/// kernel runs. One whose length was rounded to 0 still ends a bubble. The parts cover the bubble
/// exactly, in order.
void for_each_bubble(const trace& rank,
                     const std::function<void(interval, std::span<const bubble_part>)>& visit);

}  // namespace specinf::analysis
