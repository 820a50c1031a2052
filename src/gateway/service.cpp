#include "gateway/service.hpp"

#include <utility>

#include "board/system.hpp"

namespace specinf::gateway {
namespace {

/// For the last answers to go out.
constexpr duration farewell = 1s;

complaint ending() { return {503, "the gateway is ending", 1s}; }

}  // namespace

service::service(event_loop& loop, descriptor socket, const online_settings& chosen,
                 const std::filesystem::path& folder, std::uint64_t job)
    : chosen_(chosen),
      spill_(loop, chosen.spill, job),
      replicas_(loop, folder, job, chosen.ready_path,
                [this](replica_id id, bool usable) { on_change(id, usable); }),
      router_(loop, chosen, replicas_, spill_),
      desk_(loop, replicas_, spill_),
      server_(loop, std::move(socket), chosen.allowed,
              [this](client& asker) { return respond(asker); }),
      patience_(loop, [this] { on_patience_spent(); }) {}

std::unique_ptr<responder> service::respond(client& asker) {
  request& asked = asker.asked();
  asked.headers.extend("X-Forwarded-For", asker.peer());
  const request_kind kind = kind_of(asked, chosen_.ready_path);
  if (kind != request_kind::inference) return desk_.take(asker, kind);
  if (!gave_up_) return router_.take(asker);
  asker.fail(ending());
  return nullptr;
}

void service::on_change(replica_id id, bool usable) {
  if (usable) desk_.get_to_know(*replicas_.find(id));
  router_.set_usable(id, usable);
}

void service::drain(duration patience, std::function<void()> done) {
  drained_ = std::move(done);
  router_.drain();
  desk_.drain();
  server_.drain([this] { report_drained(); });
  patience_.ring_by(clock_now() + (gave_up_ ? farewell : patience));
}

void service::on_patience_spent() {
  if (std::exchange(gave_up_, true)) return report_drained();
  server_.give_up(ending());
  patience_.ring_by(clock_now() + farewell);
}

void service::report_drained() {
  if (drained_) std::exchange(drained_, nullptr)();
}

tally service::counts() const {
  tally all = router_.counts();
  all.connections = server_.connections();
  all.invalid = server_.shared().invalid;
  all.refused += server_.shared().crowded_out;
  return all;
}

}  // namespace specinf::gateway
