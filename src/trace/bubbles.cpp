#include "trace/bubbles.hpp"

#include <algorithm>
#include <numeric>

namespace specinf::analysis {
namespace {

/// Stretches of time, apart and in order, that explain whatever bubble lies in them.
struct explanation {
  cause why;
  bool has_kernel = false;
  bool busy = false;
  std::vector<interval> spans;

  /// Spans must come in order of start.
  void add(interval span) {
    if (span.length() <= 0ns) return;
    if (spans.empty() || span.start > spans.back().end) spans.push_back(span);
    spans.back().end = std::max(spans.back().end, span.end);
  }
};

std::vector<explanation> explanations_in(const trace& rank) {
  explanation kernels{cause::communication, true};
  explanation local_copies{.why = cause::other_work, .busy = true};
  explanation link_copies{cause::other_work};
  for (const device_event& event : rank.events) {
    if (event.kind == event_kind::compute) continue;
    explanation& copies = rank.crosses_link(event) ? link_copies : local_copies;
    (event.is_kernel() ? kernels : copies).add({event.start, event.end()});
  }
  std::vector<explanation> all;
  const auto add_all = [&all](cause why, const std::vector<interval>& spans) {
    all.push_back({why});
    for (const interval span : spans) all.back().add(span);
  };
  all.push_back(std::move(kernels));
  add_all(cause::data_loader, rank.loader_waits);
  add_all(cause::communication, rank.host_communication);
  add_all(cause::other_work, rank.optimizer_work);
  all.back().busy = true;
  all.push_back(std::move(local_copies));
  all.push_back(std::move(link_copies));
  return all;
}

void explain(interval rest, std::span<const explanation> candidates, cause otherwise,
             std::vector<bubble_part>& parts) {
  if (rest.length() <= 0ns) return;
  if (candidates.empty()) return parts.push_back({rest, otherwise});
  const explanation& first = candidates.front();
  auto span = std::partition_point(first.spans.begin(), first.spans.end(),
                                   [rest](interval each) { return each.end <= rest.start; });
  for (; span != first.spans.end() && span->start < rest.end; ++span) {
    const interval shared{std::max(span->start, rest.start), std::min(span->end, rest.end)};
    explain({rest.start, shared.start}, candidates.subspan(1), otherwise, parts);
    parts.push_back(
        {shared, first.why, first.has_kernel ? std::optional{*span} : std::nullopt, first.busy});
    rest.start = shared.end;
  }
  explain(rest, candidates.subspan(1), otherwise, parts);
}

}  // namespace

duration time_by_cause::total() const { return std::accumulate(times.begin(), times.end(), 0ns); }

time_by_cause& time_by_cause::operator+=(const time_by_cause& more) {
  for (const cause why : all_causes) (*this)[why] += more[why];
  return *this;
}

interval kernel_span(const trace& rank) {
  std::optional<interval> span;
  for (const device_event& event : rank.events) {
    if (!event.is_kernel()) continue;
    if (rank.kind == trace_kind::operations && event.kind != event_kind::compute) continue;
    if (!span) span = interval{event.start, event.end()};
    span->end = std::max(span->end, event.end());
  }
  return span.value_or(interval{});
}

std::vector<interval> graph_spans(const trace& rank) {
  // Launches are numbered in order, so a small table holds all that can be running at once.
  std::array<const device_event*, 4096> first_of_launch{};
  std::vector<interval> spans;
  for (const device_event& event : rank.events) {
    if (event.correlation == 0) continue;
    const device_event*& first =
        first_of_launch[static_cast<std::uint64_t>(event.correlation) % first_of_launch.size()];
    if (first == nullptr || first->correlation != event.correlation) {
      first = &event;
      continue;
    }
    interval graph{first->start, event.end()};
    for (; !spans.empty() && spans.back().end >= graph.start; spans.pop_back()) {
      graph = {std::min(graph.start, spans.back().start), std::max(graph.end, spans.back().end)};
    }
    spans.push_back(graph);
  }
  return spans;
}

void for_each_bubble(const trace& rank,
                     const std::function<void(interval, std::span<const bubble_part>)>& visit) {
  const std::vector<explanation> explanations = explanations_in(rank);
  // A pipeline's timeline shows no host. An idle stage there is waiting for another.
  const cause otherwise = rank.kind == trace_kind::operations ? cause::communication : cause::host;
  std::vector<bubble_part> parts;
  const auto offer = [&](interval bubble) {
    if (bubble.length() <= 0ns) return;
    parts.clear();
    explain(bubble, explanations, otherwise, parts);
    visit(bubble, parts);
  };
  const interval span = kernel_span(rank);
  duration busy_until = span.start;
  for (const device_event& event : rank.events) {
    if (event.kind != event_kind::compute) continue;
    offer({busy_until, event.start});
    busy_until = std::max(busy_until, event.end());
  }
  offer({busy_until, span.end});
}

}  // namespace specinf::analysis
