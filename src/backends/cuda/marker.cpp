#include "backends/cuda/marker.hpp"

#include "backends/cuda/driver.hpp"

namespace specinf::cuda {

result stream_marker::enqueue(std::uint32_t number) noexcept {
  const context_scope current{page_.context};
  const result outcome =
      driver.cuStreamWriteValue32_v2(stream_, page_.address + index_ * sizeof number, number, 0);
  if (ok(outcome)) last_ = number;
  return outcome;
}

}  // namespace specinf::cuda
