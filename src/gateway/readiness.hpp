#pragma once

#include <functional>
#include <string>
#include <vector>

#include "gateway/fetch.hpp"

namespace specinf::gateway {

/// Keeps asking a server whether it is ready. Silence changes nothing, since the server may be
/// held: only a refusal or a bad answer makes it unready.
class readiness_probe {
 public:
  /// With no `path`, the first of the usual ones that the server has is used; one that has none is
  /// ready when it answers. `changed` is called from the event loop, and must not destroy this.
  readiness_probe(event_loop& loop, server_pool& pool, const std::string& path,
                  std::function<void()> changed);

  [[nodiscard]] bool ready() const noexcept { return ready_; }
  /// A call has failed. The server counts as ready, but as doubted, until it has been asked again.
  void doubt();
  [[nodiscard]] bool doubted() const noexcept { return doubted_; }
  /// Asks ahead of time, unless a question is open.
  void ask_now();
  /// For how long a question has been open.
  [[nodiscard]] duration silence(time_point now) const noexcept {
    return question_.busy() ? now - asked_at_ : 0ns;
  }
  /// What it last did instead of being ready, such as "answers 503 to /health".
  [[nodiscard]] const std::string& obstacle() const noexcept { return obstacle_; }

 private:
  void ask();
  void on_result(const fetch::result& result);

  server_pool& pool_;
  std::vector<std::string> paths_;
  std::size_t path_ = 0;
  std::function<void()> changed_;
  std::string obstacle_ = "does not answer";
  bool ready_ = false, doubted_ = false, second_try_ = false;
  time_point asked_at_{};
  fetch question_;
  timer next_;
};

}  // namespace specinf::gateway
