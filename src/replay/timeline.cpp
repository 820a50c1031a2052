#include "replay/timeline.hpp"

#include <algorithm>

namespace specinf::replay {
namespace {

using report::span_kind;

/// Turns places in the trainer's script, or in a filler's work, into times.
class drawing {
 public:
  explicit drawing(const recording& seen) : samples_(seen.samples) {}

  /// Work starts when it last stood at `from`, and ends when it first reaches `to`.
  template <typename measure>
  [[nodiscard]] report::span span_of(nanos from, nanos to, measure progress) const {
    const auto time_at = [&](nanos place, bool leaving) {
      const auto after = std::partition_point(
          samples_.begin() + 1, samples_.end() - 1, [&](const recording::sample& each) {
            return leaving ? progress(each.at) <= place : progress(each.at) < place;
          });
      const moment& before = std::prev(after)->at;
      return interpolated(place, progress(before), progress(after->at), before.now, after->at.now);
    };
    const nanos start = time_at(from, true);
    return between(start, std::max(start, time_at(to, false)));
  }

  [[nodiscard]] report::span between(nanos start, nanos end) const {
    const duration first = std::chrono::round<duration>(start - samples_.front().at.now);
    return {first, std::chrono::round<duration>(end - samples_.front().at.now) - first};
  }

 private:
  const std::vector<recording::sample>& samples_;
};

std::uint32_t add_name(report::timeline& drawn, std::string name) {
  drawn.names.push_back(std::move(name));
  return static_cast<std::uint32_t>(drawn.names.size() - 1);
}

report::lane training_lane(const scenario& job, const recording& seen) {
  report::lane lane{"Training"};
  nanos origin = seen.samples.front().at.position;
  for (std::uint64_t i = 0; i < seen.steps; ++i) {
    const step& drawn = job.script_for(0).drawn(job.constants.seed, seen.first_step + i);
    for (const device_event& event : drawn.events) {
      report::span span = drawing{seen}.span_of(origin + event.start, origin + event.end(),
                                                [](const moment& at) { return at.position; });
      span.name = event.name;
      span.kind = event.kind == event_kind::compute         ? span_kind::compute
                  : event.kind == event_kind::communication ? span_kind::communication
                                                            : span_kind::copy;
      lane.spans.push_back(span);
    }
    origin += drawn.length;
  }
  return lane;
}

report::lane bubble_lane(const report::lane& training, duration end, std::uint32_t name) {
  report::lane lane{"Bubbles"};
  duration reached{};
  const auto add_until = [&](duration time) {
    if (time - reached > launch_latency) {
      lane.spans.push_back({reached, time - reached, name, span_kind::bubble});
    }
  };
  for (const report::span& each : training.spans) {
    if (each.kind != span_kind::compute) continue;
    add_until(each.start);
    reached = std::max(reached, each.start + each.length);
  }
  add_until(end);
  return lane;
}

report::lane window_lane(const recording& seen, std::uint32_t name) {
  report::lane lane{"Windows"};
  for (std::size_t i = 1; i < seen.samples.size(); ++i) {
    if (!seen.samples[i].window_open) continue;
    const report::span piece =
        drawing{seen}.between(seen.samples[i - 1].at.now, seen.samples[i].at.now);
    if (seen.samples[i - 1].window_open) {
      lane.spans.back().length += piece.length;
    } else {
      lane.spans.push_back({piece.start, piece.length, name, span_kind::window});
    }
  }
  return lane;
}

bool ends_in_bubble(const report::span& kernel, const report::lane& bubbles) {
  const duration end = kernel.start + kernel.length;
  const auto later =
      std::partition_point(bubbles.spans.begin(), bubbles.spans.end(),
                           [end](const report::span& each) { return each.start < end; });
  return later != bubbles.spans.begin() &&
         std::prev(later)->start + std::prev(later)->length >= end;
}

}  // namespace

report::timeline timeline_of(const scenario& job, const outcome& result) {
  const recording& seen = result.first_rank;
  report::timeline drawn{std::string{name_of(result.rule.which)}, job.script_for(0).names};
  const moment& last = seen.samples.back().at;
  drawn.lanes.push_back(training_lane(job, seen));
  const duration end = drawing{seen}.between(last.now, last.now).start;
  drawn.lanes.push_back(bubble_lane(drawn.lanes.front(), end, add_name(drawn, "bubble")));
  if (report::lane windows = window_lane(seen, add_name(drawn, "window")); !windows.spans.empty()) {
    drawn.lanes.push_back(std::move(windows));
  }
  if (seen.launches.empty()) return drawn;

  const auto first_name = static_cast<std::uint32_t>(drawn.names.size());
  drawn.names.insert(drawn.names.end(), job.filler->names.begin(), job.filler->names.end());
  for (std::size_t i = 0; i < job.instances; ++i) {
    report::lane lane{"Filler " + std::to_string(i + 1)};
    for (const recording::launch& each : seen.launches) {
      if (each.filler != i || each.to > last.served[i]) continue;
      report::span span =
          drawing{seen}.span_of(each.from, each.to, [i](const moment& at) { return at.served[i]; });
      span.name = first_name + each.name;
      span.kind = ends_in_bubble(span, drawn.lanes[1]) ? span_kind::filler : span_kind::overrun;
      lane.spans.push_back(span);
    }
    drawn.lanes.push_back(std::move(lane));
  }
  return drawn;
}

}  // namespace specinf::replay
