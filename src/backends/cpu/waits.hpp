#pragma once

// Waiting for a collective raises no operator event. It shows as a wait on a condition variable,
// which this library wraps, along with the sleeps.

namespace specinf::cpu {

class wait_observer {
 public:
  /// Whether the observer wants to hear of this wait's end.
  virtual bool wait_begins() noexcept = 0;
  virtual void wait_ends() noexcept = 0;

 protected:
  ~wait_observer() = default;
};

/// For the calling thread. Null ends it.
void observe_waits(wait_observer* observer) noexcept;

/// Python waits for its GIL in the same calls, which is no bubble. False if the wrappers are not
/// in place, because the library was not preloaded.
[[nodiscard]] bool prepare_to_observe_waits() noexcept;

}  // namespace specinf::cpu
