#include "support/player/script.hpp"

#include <algorithm>
#include <map>

namespace specinf::player {
namespace {

/// A kernel that starts this soon after another's end is taken to have waited for it.
constexpr duration hand_over = 20us;
/// Shorter gaps inside a graph, or with the host ahead, are added to the kernel before them.
constexpr duration shortest_wait = 100us;
constexpr unsigned most_threads = 1024;

/// A launch at its recorded time.
struct placed : launch {
  interval span;
  duration called{};
  std::int64_t correlation = 0;
  bool communicates = false;

  void stretch_to(duration end) {
    kernels.back().length += end - span.end;
    span.end = end;
  }
};

/// Steps are cut on the device's clock, where the first kernel of each starts, because the host's
/// steps overlap there. What follows the last cut is no whole step, unless it is the only one.
std::vector<duration> step_cuts(const trace& recorded) {
  std::vector<duration> cuts;
  std::optional<duration> first;
  duration end{};
  std::int32_t latest = device_event::no_step;
  for (const device_event& event : recorded.events) {
    if (!event.is_kernel()) continue;
    if (!first) first = event.start;
    end = std::max(end, event.end());
    if (event.step > latest && (cuts.empty() || event.start > cuts.back())) {
      cuts.push_back(event.start);
    }
    latest = std::max(latest, event.step);
  }
  if (cuts.empty()) cuts.push_back(first.value_or(0ns));
  if (cuts.size() == 1) cuts.push_back(end + 1ns);
  return cuts;
}

std::vector<placed> launches_in(const trace& recorded, interval round, script& result) {
  std::vector<placed> found;
  std::map<std::uint32_t, std::size_t> functions;
  std::map<std::int32_t, std::size_t> streams;
  std::map<std::size_t, std::size_t> last_on;
  for (const device_event& event : recorded.events) {
    if (!event.is_kernel() || event.start < round.start || event.start >= round.end) continue;
    const bool communicates = event.kind == event_kind::communication;
    const auto [function, is_new] = functions.emplace(event.name, functions.size());
    if (is_new) result.functions.push_back({recorded.name_of(event), communicates});
    const kernel played{function->second, event.length, std::max(event.blocks, 1U),
                        std::clamp(event.threads, 1U, most_threads)};
    const std::size_t stream = streams.emplace(event.stream, streams.size()).first->second;

    placed* const before = last_on.contains(stream) ? &found[last_on[stream]] : nullptr;
    if (before != nullptr && event.correlation != 0 && before->correlation == event.correlation &&
        event.start - before->span.end < shortest_wait) {
      before->stretch_to(event.start);
      before->kernels.push_back(played);
      before->span.end = event.end();
      continue;
    }
    last_on[stream] = found.size();
    found.push_back({{.kernels = {played}, .stream = stream},
                     {event.start, event.end()},
                     event.has_launch() ? std::min(event.launch, event.start) : round.start,
                     event.correlation,
                     communicates});
  }
  result.streams = streams.size();
  return found;
}

/// Gives each launch, in order of start, a cause for starting when it did.
class causes {
 public:
  causes(script& result, host_pace pace) : result_{result}, pace_{pace}, streams_{result.streams} {
    if (pace == host_pace::ahead) {
      result.functions.push_back({"ncclDevKernel_Gap", true});
      result.streams *= 2;
    }
  }

  void explain(placed& next) {
    const duration start = next.span.start;
    const auto previous = last_on_.find(next.stream);
    const bool follows =
        previous != last_on_.end() && start - launches[previous->second].span.end <= hand_over;
    if (follows) launches[previous->second].stretch_to(start);

    std::optional<std::size_t> cause = next.communicates ? std::nullopt : latest(comm_ends_, start);
    if (cause && start - launches[*cause].span.end > hand_over) cause.reset();
    if (!cause && !follows && (next.communicates || pace_ == host_pace::ahead)) {
      cause = latest(ends_, start);
    }
    const duration gap = cause ? start - launches[*cause].span.end : 0ns;
    if (pace_ == host_pace::recorded && gap > hand_over) cause.reset();
    if (cause && gap >= shortest_wait) cause = add(wait_between(*cause, next));
    if (cause && last_on_[launches[*cause].stream] == *cause) launches[*cause].stretch_to(start);

    if (cause && launches[*cause].stream != next.stream) next.after = cause;
    if (!cause && !follows) next.called = start;
  }

  std::size_t add(placed next) {
    const std::size_t position = launches.size();
    last_on_[next.stream] = position;
    ends_.emplace(next.span.end, position);
    if (next.communicates) comm_ends_.emplace(next.span.end, position);
    launches.push_back(std::move(next));
    return position;
  }

  std::vector<placed> launches;

 private:
  using by_end = std::multimap<duration, std::size_t>;

  static std::optional<std::size_t> latest(const by_end& ends, duration time) {
    const auto later = ends.upper_bound(time);
    return later == ends.begin() ? std::nullopt : std::optional{std::prev(later)->second};
  }

  [[nodiscard]] placed wait_between(std::size_t cause, const placed& next) const {
    const interval gap{launches[cause].span.end, next.span.start};
    return {{.kernels = {{result_.functions.size() - 1, gap.length()}},
             .stream = streams_ + next.stream,
             .after = cause},
            gap,
            gap.start,
            0,
            true};
  }

  script& result_;
  host_pace pace_;
  std::size_t streams_;
  std::map<std::size_t, std::size_t> last_on_;
  by_end ends_;
  by_end comm_ends_;
};

/// The step's last compute to end in time for the next step: waiting for it delays nothing.
std::size_t closing_launch(const std::vector<placed>& launches, const step& whole, duration end) {
  const auto rank = [&](const placed& each) {
    return std::tuple{each.span.end <= end, !each.communicates, each.span.end};
  };
  std::size_t best = whole.first;
  for (std::size_t position = whole.first; position < whole.last; ++position) {
    if (rank(launches[position]) >= rank(launches[best])) best = position;
  }
  return best;
}

}  // namespace

script script_of(const trace& recorded, host_pace pace, double slow) {
  script result{.lead = pace == host_pace::ahead ? 1U : 0U};
  const std::vector<duration> cuts = step_cuts(recorded);
  const interval round{cuts.front(), cuts.back()};
  std::vector<placed> found = launches_in(recorded, round, result);

  causes ordered{result, pace};
  placed next_round = found.front();
  std::vector<duration> starts;
  for (placed& next : found) {
    ordered.explain(next);
    const auto cut = std::upper_bound(cuts.begin(), cuts.end(), next.span.start) - 1;
    if (starts.empty() || starts.back() != *cut) {
      starts.push_back(*cut);
      result.steps.push_back({.first = ordered.launches.size()});
    }
    ordered.add(std::move(next));
  }
  next_round.span.start = round.end;
  ordered.explain(next_round);
  std::vector<placed>& launches = ordered.launches;
  launches.front().after = next_round.after;

  starts.push_back(round.end);
  for (std::size_t index = 0; index < result.steps.size(); ++index) {
    step& each = result.steps[index];
    each.last = index + 1 < result.steps.size() ? result.steps[index + 1].first : launches.size();
    each.length = scaled(starts[index + 1] - starts[index], slow);
    launches[closing_launch(launches, each, starts[index + 1])].ends_step = true;
    duration host = starts[index];
    for (std::size_t position = each.first; position < each.last; ++position) {
      if (pace == host_pace::recorded) host = std::max(host, launches[position].called);
      launches[position].host_time = scaled(host - starts[index], slow);
    }
  }
  for (placed& each : launches) {
    if (each.after) launches[*each.after].awaited = true;
    for (kernel& one : each.kernels) one.length = scaled(std::max(one.length, 0ns), slow);
  }
  result.launches.assign(launches.begin(), launches.end());
  return result;
}

}  // namespace specinf::player
