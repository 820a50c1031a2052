// A tenant that starts in milliseconds: cuda-tenant MODE [STEPS]
//
//   bubbles  computes for 10 ms, then leaves the device idle for 30 ms
//   busy     never lets the device run dry
//   fill     runs short kernels one by one
//
// It prints a line for each step. Like Python, it acts on a signal only between two calls.

#include <cuda.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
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

CUfunction load_kernel() {
  CUdevice device = 0;
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  check(cuInit(0));
  check(cuDeviceGet(&device, 0));
  check(cuDevicePrimaryCtxRetain(&context, device));
  check(cuCtxSetCurrent(context));
  check(cuModuleLoadData(&module, ""));
  check(cuModuleGetFunction(&kernel, module, "work"));
  return kernel;
}

void launch(CUfunction kernel, std::uint64_t microseconds) {
  std::uint64_t nanoseconds = microseconds * 1000;
  void* parameters[] = {&nanoseconds};
  check(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, parameters, nullptr));
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  const long steps = argc > 2 ? std::strtol(argv[2], nullptr, 10) : -1;
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGUSR1}) {
    std::signal(number, [](int which) { received = which; });
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  CUfunction kernel = load_kernel();
  std::printf("pid %d\n", getpid());
  for (long step = 0; step != steps && received == 0; ++step) {
    launch(kernel, mode == "fill" ? 500 : 10'000);
    if (mode != "busy") check(cuStreamSynchronize(nullptr));
    if (mode == "bubbles") usleep(30'000);
    std::puts("step");
  }
  if (received == 0) return 0;
  std::printf("handled %d\n", received);
  std::_Exit(7);
}
