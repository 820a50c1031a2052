#include "agent/status_document.hpp"

#include <nlohmann/json.hpp>

#include "agent/device_state.hpp"
#include "common/text.hpp"

namespace specinf {
namespace {

using json = nlohmann::ordered_json;

json describe(const tenant& member, time_point now) {
  json entry{{"pid", member.hello.pid},
             {"role", member.is_trainer() ? "trainer" : "filler"},
             {"launches", member.launches}};
  if (member.is_trainer()) {
    const trainer_state& trainer = member.board->trainer;
    const duration step = trainer.step_time.get();
    entry["step_ms"] = step > 0ns ? json(share_of(step, 1ms)) : json();
  } else {
    entry["device_share"] = member.share.value();
    entry["device_seconds"] = seconds_of(member.board->filler.worked.get());
  }
  entry["remarks"] = remarks_on(member, now);
  return entry;
}

json describe(const device_state& device, time_point now) {
  json entry{{"id", device.id.name()},  {"state", device.state},       {"reason", device.reason},
             {"bubble_share", 0.0},     {"slowdown", nullptr},         {"policy", nullptr},
             {"max_slowdown", nullptr}, {"charged_slowdown", nullptr}, {"tenants", json::array()}};
  if (device.busiest != nullptr) {
    const tenant& trainer = *device.busiest;
    const settings& chosen = trainer.hello.chosen;
    entry["bubble_share"] = trainer.share.value();
    entry["policy"] = name_of(chosen.rule);
    if (chosen.rule == policy::predictive) {
      entry["max_slowdown"] = trainer.limit();
      entry["charged_slowdown"] = trainer.keeper->charged_share();
    }
  }
  for (const auto* members : {&device.trainers, &device.fillers}) {
    for (const tenant* member : *members) entry["tenants"].push_back(describe(*member, now));
  }
  return entry;
}

json describe(const job_report_message& job) {
  const std::vector<int> unattached = job.unattached.all();
  return {{"pid", job.pid},
          {"command", printable(job.command.view())},
          {"state", job.started == 0      ? "waiting_for_trainer"
                    : !unattached.empty() ? "not_attached"
                                          : "running"},
          {"unattached", unattached}};
}

}  // namespace

std::string status_document(const node& known, time_point now) {
  json document{{"version", 1},
                {"agent_pid", ::getpid()},
                {"paused", known.paused()},
                {"devices", json::array()},
                {"jobs", json::array()}};
  for (const device_state& device : device_states(known, now)) {
    document["devices"].push_back(describe(device, now));
  }
  for (const auto& [socket, job] : known.jobs()) document["jobs"].push_back(describe(job.report));
  return document.dump(2);
}

}  // namespace specinf
