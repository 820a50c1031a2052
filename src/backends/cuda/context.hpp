#pragma once

#include <vector>

#include "backends/cuda/tenant.hpp"

namespace specinf::cuda {

struct context_facts {
  context_handle handle = nullptr;
  gpu device;
  bool is_primary = false;
};

/// Asks the driver. Fills `facts` only on success.
[[nodiscard]] result describe_context(context_handle handle, context_facts& facts) noexcept;
/// `stream` is not null.
[[nodiscard]] result context_of(stream_handle stream, context_handle& handle) noexcept;

/// The marker page and the lanes of one context. Once that has ended they serve the next one on
/// the same GPU, since a monitor never lets go of a lane.
class context {
 public:
  explicit context(tenant& owner) : owner_(owner), page_(std::make_unique<marker_page>()) {}

  [[nodiscard]] tenant& owner() const noexcept { return owner_; }
  /// Runs the start-up test, once. It calls the driver: hold no other lock.
  void prepare() noexcept;

  // The rest needs the stream table's lock.
  void begin(const context_facts& facts) noexcept;
  [[nodiscard]] const context_facts& facts() const noexcept { return facts_; }
  [[nodiscard]] bool is_live() const noexcept { return facts_.handle != nullptr; }
  void end() noexcept;

  /// Null if there is no room.
  [[nodiscard]] lane* take_lane(stream_handle stream);
  void put_back(lane& unused) noexcept { spare_.push_back(&unused); }
  [[nodiscard]] const std::vector<std::unique_ptr<lane>>& lanes() const noexcept { return lanes_; }

 private:
  tenant& owner_;
  const std::unique_ptr<marker_page> page_;
  context_facts facts_;
  std::mutex preparing_;
  std::atomic<bool> prepared_{false};
  std::vector<std::unique_ptr<lane>> lanes_;
  std::vector<lane*> spare_;  ///< Has room for all lanes, so that putting one back cannot fail.
};

}  // namespace specinf::cuda
