#include "backends/cuda/visit.hpp"

namespace specinf::cuda {

result visit::enqueue(stream_handle stream, const work& next, real_call instead) const {
  const bool matters = in_trainer() || next.uses_device();
  if (!matters || shared().captures.includes(normalised(stream))) return instead();
  const auto [found, otherwise] = lane_of(stream, true);
  if (found != nullptr) return found->submit(next, instead);
  // Trainers fail open, and fillers fail closed.
  return in_trainer() ? instead() : otherwise;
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
