#include "backends/cuda/kernel_names.hpp"

#include <algorithm>

namespace specinf::cuda {

communication_names::communication_names(std::string_view more)
    : parts_{"ncclKernel_", "ncclDevKernel_", "ncclSymDevKernel",   "ncclSymkDevKernel_",
             "nvshmemi_",   "deep_ep",        "cross_device_reduce"} {
  while (!more.empty()) {
    const std::size_t length = std::min(more.find_first_of(", "), more.size());
    if (length > 0) parts_.emplace_back(more.substr(0, length));
    more.remove_prefix(std::min(length + 1, more.size()));
  }
}

bool communication_names::match(std::string_view kernel) const noexcept {
  return std::any_of(parts_.begin(), parts_.end(), [&](const std::string& part) {
    return kernel.find(part) != std::string_view::npos;
  });
}

}  // namespace specinf::cuda
