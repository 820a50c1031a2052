#include "gateway/fleet.hpp"

#include <algorithm>
#include <utility>

#include "board/system.hpp"
#include "common/text.hpp"

namespace specinf::gateway {
namespace {

constexpr duration usual_start = 60s;

std::string name_of(const replica& member) {
  return "replica " + std::to_string(member.index) + " at " + member.pool.server().text();
}

}  // namespace

fleet::fleet(event_loop& loop, std::filesystem::path folder, std::uint64_t job,
             std::string ready_path, change changed)
    : loop_(loop),
      folder_(std::move(folder)),
      job_(job),
      ready_path_(std::move(ready_path)),
      changed_(std::move(changed)),
      delays_(loop, [this] { explain_delays(); }) {}

void fleet::add(const copy_info& copy) {
  const replica_id id = next_id_++;
  const std::optional<device_id> device =
      copy.devices.size() == 1 ? std::optional{copy.devices.front()} : std::nullopt;
  replica& member =
      members_
          .try_emplace(id, loop_, copy, ready_path_, replica_watch{folder_, job_, device},
                       [this, id] { review(id); })
          .first->second;
  member.overdue_at = clock_now() + usual_start;
  delays_.ring_by(member.overdue_at);
}

void fleet::remove(int index) {
  const auto leaving = std::ranges::find_if(
      members_, [index](const auto& entry) { return entry.second.index == index; });
  if (leaving == members_.end()) return;
  set_usable(leaving->first, false);
  members_.erase(leaving);
}

replica* fleet::find(replica_id id) {
  const auto found = members_.find(id);
  return found == members_.end() ? nullptr : &found->second;
}

void fleet::review(replica_id id) {
  replica& member = members_.at(id);
  const bool ready = member.probe.ready();
  if (std::exchange(member.ready, ready) != ready) {
    member.overdue_at = never;
    ever_ready_ = true;
    say(name_of(member) + (ready ? " is ready" : " " + printable(member.probe.obstacle())));
  }
  set_usable(id, ready && !member.probe.doubted());
}

void fleet::set_usable(replica_id id, bool usable) {
  if (std::exchange(members_.at(id).usable, usable) == usable) return;
  usable_ = usable ? usable_ + 1 : usable_ - 1;
  changed_(id, usable);
}

void fleet::explain_delays() {
  for (auto& [id, member] : members_) {
    if (member.overdue_at <= clock_now()) {
      member.overdue_at = never;
      say(name_of(member) + " is not ready yet: it " + printable(member.probe.obstacle()) +
          ". It may still be loading; if not, check its use of {port}, and --ready-path");
    }
    delays_.ring_by(member.overdue_at);
  }
}

}  // namespace specinf::gateway
