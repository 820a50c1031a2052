#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <map>

#include "agent/replica_watch.hpp"
#include "core/dispatcher.hpp"
#include "gateway/readiness.hpp"
#include "launcher/job_observer.hpp"

namespace specinf::gateway {

/// One run of one copy of the server.
struct replica {
  replica(event_loop& loop, const copy_info& copy, const std::string& ready_path,
          replica_watch device, std::function<void()> changed)
      : index(copy.index),
        pool(loop, {.port = copy.port}),
        probe(loop, pool, ready_path, std::move(changed)),
        watch(std::move(device)) {}

  int index;
  server_pool pool;
  readiness_probe probe;
  replica_watch watch;
  bool ready = false;   ///< As last said.
  bool usable = false;  ///< Ready, and not in doubt.
  /// When to say why it is still not ready.
  time_point overdue_at = never;
};

/// The replicas that run, and which of them can take requests.
class fleet {
 public:
  using change = std::function<void(replica_id, bool usable)>;

  fleet(event_loop& loop, std::filesystem::path folder, std::uint64_t job, std::string ready_path,
        change changed);

  void add(const copy_info& copy);
  void remove(int index);
  /// Takes in what its probe now says.
  void review(replica_id id);

  [[nodiscard]] std::map<replica_id, replica>& members() noexcept { return members_; }
  /// Null once it has ended.
  [[nodiscard]] replica* find(replica_id id);
  [[nodiscard]] std::size_t usable() const noexcept { return usable_; }
  /// For any thread.
  [[nodiscard]] bool ever_ready() const noexcept { return ever_ready_; }

 private:
  void set_usable(replica_id id, bool usable);
  void explain_delays();

  event_loop& loop_;
  std::filesystem::path folder_;
  std::uint64_t job_;
  std::string ready_path_;
  change changed_;
  std::map<replica_id, replica> members_;
  replica_id next_id_ = 0;
  std::size_t usable_ = 0;
  std::atomic<bool> ever_ready_ = false;
  timer delays_;
};

}  // namespace specinf::gateway
