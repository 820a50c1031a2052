#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/agent_contact.hpp"
#include "launcher/attach_watch.hpp"
#include "launcher/filler_process.hpp"

namespace specinf {

/// Runs a filler job's copies to their end, standing in for them towards whoever started us.
class supervisor {
 public:
  supervisor(agent_contact& agent, const placement& layout, device_kind kind);

  /// Returns the `waitpid` status of the first copy that failed, or 0, once every tree is gone.
  [[nodiscard]] int run(const std::vector<filler_copy>& copies, filler_priority priority);

 private:
  struct child {
    std::string label;
    filler_process process;
    std::optional<time_point> ended_at;
    std::optional<time_point> terminated_at;  ///< When what it left behind got SIGTERM.
  };

  void on_signal(int number, bool sent_to_group);
  void lift_gate_for(int number);
  void follow_stop();
  void tend(child& each);
  void report();
  [[nodiscard]] std::vector<process_info> all_processes();

  agent_contact& agent_;
  const placement& layout_;
  attach_watch watch_;
  signal_inbox inbox_;
  std::vector<child> children_;
  int outcome_ = 0;
  bool ever_attached_ = false;
  bool advised_ = false;
  std::optional<int> stop_request_;
  time_point lifted_until_{};
  time_point next_look_{};
};

}  // namespace specinf
