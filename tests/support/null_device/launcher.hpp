#pragma once

#include <cuda.h>

#include <array>
#include <cstdlib>
#include <string>

namespace specinf::null_device {

/// One thread's launches on a stream of its own: 64 kernels in turn, as in a small model.
class launcher {
 public:
  launcher() {
    for (std::size_t i = 0; i < names_.size(); ++i) names_[i] = "kernel_" + std::to_string(i);
    if (cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING) != CUDA_SUCCESS) std::abort();
    for (int warming = 0; warming < 4096; ++warming) launch();
  }
  ~launcher() { cuStreamDestroy(stream_); }
  launcher(const launcher&) = delete;
  launcher& operator=(const launcher&) = delete;

  void launch() {
    auto* const kernel = reinterpret_cast<CUfunction>(names_[next_++ % names_.size()].data());
    if (cuLaunchKernel(kernel, 8, 1, 1, 256, 1, 1, 0, stream_, nullptr, nullptr) != CUDA_SUCCESS) {
      std::abort();
    }
  }

 private:
  std::array<std::string, 64> names_;
  CUstream stream_ = nullptr;
  std::size_t next_ = 0;
};

}  // namespace specinf::null_device
