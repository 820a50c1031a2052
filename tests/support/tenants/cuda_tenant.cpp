// A tenant that starts in milliseconds: cuda-tenant MODE [STEPS]
//
//   bubbles  computes for 10 ms, then leaves the device idle for 30 ms
//   busy     never lets the device run dry
//   fill     runs short kernels one by one
//   infer    likewise, with kernels of 2 ms
//   train    is like `bubbles`, and prints a sum that depends on all its copies so far, in order
//   rehearse prints the same sums at once
//   once     launches one kernel, and sleeps
//
// It prints a line for each step. Like Python, it acts on a signal only between two calls.

#include <cuda.h>
#include <unistd.h>

#include <array>
#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

volatile std::sig_atomic_t received = 0;

void check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  std::fprintf(stderr, "CUDA error %d\n", result);
  std::exit(1);
}

CUfunction load_kernel(const char* name) {
  CUdevice device = 0;
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  check(cuInit(0));
  check(cuDeviceGet(&device, 0));
  check(cuDevicePrimaryCtxRetain(&context, device));
  check(cuCtxSetCurrent(context));
  check(cuModuleLoadData(&module, ""));
  check(cuModuleGetFunction(&kernel, module, name));
  return kernel;
}

void launch(CUfunction kernel, std::uint64_t microseconds) {
  std::uint64_t nanoseconds = microseconds * 1000;
  void* parameters[] = {&nanoseconds};
  check(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, parameters, nullptr));
}

/// Sends its state through the device, where it is rotated behind a kernel, and mixes it.
class running_sum {
 public:
  std::uint64_t step(CUfunction kernel, std::uint64_t microseconds) {
    constexpr std::size_t size = sizeof state_;
    if (memory_ == 0) check(cuMemAlloc(&memory_, 3 * size));
    check(cuMemcpyHtoDAsync(memory_, state_.data(), size, nullptr));
    launch(kernel, microseconds);
    check(cuMemcpyDtoDAsync(memory_ + size, memory_, size, nullptr));
    check(cuMemcpyDtoDAsync(memory_ + 2 * size, memory_ + sum_ % size, size, nullptr));
    check(cuMemcpyDtoHAsync(state_.data(), memory_ + 2 * size, size, nullptr));
    check(cuStreamSynchronize(nullptr));
    for (std::uint64_t& word : state_) word = sum_ = (sum_ ^ word ^ sum_ >> 29) * 0x100000001b3 + 1;
    return sum_;
  }

 private:
  std::array<std::uint64_t, 64> state_{};
  std::uint64_t sum_ = 0;
  CUdeviceptr memory_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  const long steps = argc > 2 ? std::strtol(argv[2], nullptr, 10) : -1;
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGUSR1}) {
    std::signal(number, [](int which) { received = which; });
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const bool sums = mode == "train" || mode == "rehearse";
  CUfunction kernel = load_kernel(sums ? "train" : "work");
  running_sum sum;
  std::printf("pid %d\n", getpid());
  for (long step = 0; step != steps && received == 0; ++step) {
    if (sums) {
      std::printf("sum %" PRIx64 "\n", sum.step(kernel, mode == "train" ? 15'000 : 0));
    } else {
      launch(kernel, mode == "fill" ? 500 : mode == "infer" ? 2000 : 10'000);
    }
    if (mode != "busy") check(cuStreamSynchronize(nullptr));
    if (mode == "bubbles" || mode == "train") usleep(30'000);
    std::puts("step");
    while (mode == "once" && received == 0) sleep(1);
  }
  if (received == 0) return 0;
  std::printf("handled %d\n", received);
  std::_Exit(7);
}
