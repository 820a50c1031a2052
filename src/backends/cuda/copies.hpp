#pragma once

#include "backends/cuda/visit.hpp"

namespace specinf::cuda {

enum class route : std::uint8_t {
  within_device,  ///< Also a fill. It runs on the GPU's cores, like a kernel.
  to_device,
  to_host,
  between_devices,
};

struct copy {
  route way;
  std::size_t bytes;  ///< Zero if unknown, within the device.
};

// These ask the driver where unified addresses lie.
[[nodiscard]] copy copy_of(device_pointer to, device_pointer from, std::size_t bytes) noexcept;
[[nodiscard]] copy copy_of(const copy_2d* plan) noexcept;
[[nodiscard]] copy copy_of(const copy_3d* plan) noexcept;
[[nodiscard]] copy peer_copy_of(const copy_3d* plan) noexcept;
/// A batch goes the way of its first copy.
[[nodiscard]] copy batch_of(const device_pointer* to, const device_pointer* from,
                            const std::size_t* sizes, std::size_t count) noexcept;
[[nodiscard]] std::size_t total_of(const std::size_t* sizes, std::size_t count) noexcept;

result enqueue_copy(const visit& call, stream_handle stream, copy moved);
/// For the calls that take no stream.
result blocking_copy(const visit& call, copy moved);

}  // namespace specinf::cuda
