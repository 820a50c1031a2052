#include "backends/cuda/visit.hpp"

namespace specinf::cuda {

result visit::enqueue(stream_handle stream, const work& next, real_call instead) const {
  const bool matters = in_trainer() || next.uses_device();
  if (!matters || shared().captures.includes(normalised(stream))) return instead();
  const auto [found, otherwise] = lane_of(stream, true);
  // Trainers fail open, and fillers fail closed.
  if (found == nullptr && !in_trainer()) return otherwise;
  const auto submit = [&, by = found] {
    return by != nullptr ? by->submit(next, instead) : instead();
  };
  const result outcome = submit();
  if (outcome != result::out_of_memory) return outcome;
  // A launch may load its kernel, grow its local memory or back a graph's allocations.
  context_handle context = nullptr;
  if (!ok(context_of(normalised(stream), context))) return outcome;
  return shared().memory.retry(real_call{submit}, shared().memory.account_of(context));
}

result visit::needing_memory() const {
  const result outcome = forward_();
  if (outcome != result::out_of_memory) return outcome;
  return shared().memory.retry(forward_, shared().memory.current_account());
}

result visit::wait_for(checkpoint awaited) const {
  const result outcome = forward_();
  if (ok(outcome)) awaited.reached();
  return outcome;
}

result visit::wait_for(stream_handle stream) const {
  return wait_for(checkpoint::of(in_trainer() ? lane_of(stream, false).found : nullptr));
}

}  // namespace specinf::cuda
