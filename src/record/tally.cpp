#include "record/tally.hpp"

#include <algorithm>

#include "record/recording_json.hpp"

namespace specinf::record {
namespace {

constexpr std::size_t most_back_offs = 8;

void add_totals(device_record& device, const device_record& carried, const json& totals) {
  device.trained_seconds = carried.trained_seconds + totals.value("trained_seconds", 0.0);
  device.bubble_seconds = carried.bubble_seconds + totals.value("bubble_seconds", 0.0);
  device.filled_seconds = carried.filled_seconds + totals.value("filled_seconds", 0.0);
  device.steps = carried.steps + totals.value("steps", std::uint64_t{});
  device.filler_launches =
      carried.filler_launches + totals.value("filler_launches", std::uint64_t{});
}

void add_findings(device_record& device, const device_record& carried, const json& status) {
  if (status.at("policy").is_null()) return;  // Its trainer has left.
  device.state = status.at("state");
  device.reason = status.at("reason");
  if (const json& limit = status.at("max_slowdown"); limit.is_number()) {
    device.max_slowdown = limit.get<double>();
  }
  if (const json& known = status.at("slowdown"); known.is_object()) {
    device.slowdown = joined(
        carried.slowdown, measured_slowdown{known.at("estimate"), known.at("low"), known.at("high"),
                                            device.trained_seconds - carried.trained_seconds});
  }
  for (const json& each : status.value("back_offs", json::array())) {
    const std::string reason = each.at("reason");
    if (!device.back_offs.contains(reason) && device.back_offs.size() >= most_back_offs) continue;
    const auto earlier = carried.back_offs.find(reason);
    back_off& entry = device.back_offs[reason];
    entry.detail = each.at("detail");
    entry.seconds =
        std::max(entry.seconds, (earlier == carried.back_offs.end() ? 0 : earlier->second.seconds) +
                                    each.value("seconds", 0.0));
  }
}

job_record counts_of(const json& job) {
  job_record found{job.at("command")};
  const auto take = [&](const char* name, const char* place) {
    const json::json_pointer pointer{place};
    if (job.contains(pointer) && job.at(pointer).is_number()) found.counts[name] = job.at(pointer);
  };
  take("requests_served", "/online/requests/local");
  take("requests_spilled", "/online/requests/spilled");
  take("requests_refused", "/online/requests/refused");
  take("requests_failed", "/online/requests/failed");
  take("items_done", "/batch/done");
  take("items_failed", "/batch/failed");
  take("evictions", "/evictions");
  return found;
}

}  // namespace

void tally::take(const std::string& status_document, double now) {
  const json status = json::parse(status_document);
  const bool first = agent_.empty();
  if (const std::string agent = status.at("agent_id").dump(); agent != agent_) {
    agent_ = agent;
    carried_ = kept_.devices;
  }
  for (const json& totals : status.at("totals")) {
    const std::string id = totals.at("device");
    if (totals.at("claim") != std::to_string(job_)) continue;
    if (!kept_.devices.contains(id) && kept_.devices.size() >= most_devices) continue;
    add_totals(kept_.devices[id], carried_[id], totals);
    for (const json& device : status.at("devices")) {
      if (device.at("id") == id) add_findings(kept_.devices[id], carried_[id], device);
    }
  }
  for (const char* list : {"ended_jobs", "jobs"}) {
    for (const json& job : status.value(list, json::array())) {
      const std::string id = job.at("id");
      job_record found = counts_of(job);
      if (first) before_training_[id] = found;
      if (first && std::string_view{list} != "jobs") continue;
      if (const auto earlier = before_training_.find(id); earlier != before_training_.end()) {
        if (std::string_view{list} != "jobs" && !kept_.jobs.contains(id)) continue;
        for (auto& [name, count] : found.counts) {
          count -= std::min(count, earlier->second.counts[name]);
        }
      }
      if (kept_.jobs.contains(id) || kept_.jobs.size() < most_jobs) kept_.jobs[id] = found;
    }
  }
  kept_.written = now;
  add_moment(now);
}

/// The last moment is always the present. The others thin out as the run grows.
void tally::add_moment(double now) {
  moment latest{now};
  for (const auto& [id, device] : kept_.devices) {
    latest.trained_seconds += device.trained_seconds;
    latest.bubble_seconds += device.bubble_seconds;
    latest.filled_seconds += device.filled_seconds;
  }
  std::vector<moment>& history = kept_.history;
  if (history.size() >= 2 && history.back().at - history.end()[-2].at < spacing_)
    history.pop_back();
  if (history.size() >= most_moments) {
    for (std::size_t i = 1; 2 * i < history.size(); ++i) history[i] = history[2 * i];
    history.resize((history.size() + 1) / 2);
    spacing_ *= 2;
  }
  history.push_back(latest);
}

}  // namespace specinf::record
