// A libcuda.so.1 that does nothing, so that what a launch costs is specinf's. Markers land at once,
// and events say that a kernel took NULL_DRIVER_KERNEL_US (default 0).

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace {

using handle = std::uintptr_t;

constexpr handle the_context = 16;
std::atomic<handle> last_handle{the_context};

template <typename value>
int give(value* output, value answer) {
  *output = answer;
  return 0;
}

float kernel_milliseconds() noexcept {
  const char* const text = std::getenv("NULL_DRIVER_KERNEL_US");
  return text != nullptr ? std::strtof(text, nullptr) / 1000 : 0;
}
const float elapsed = kernel_milliseconds();

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int cuLaunchKernel() { return 0; }
int cuEventDestroy_v2() { return 0; }
int cuEventRecord() { return 0; }
int cuMemHostRegister_v2() { return 0; }
int cuStreamDestroy_v2() { return 0; }
int cuStreamSynchronize() { return 0; }
int cuThreadExchangeStreamCaptureMode() { return 0; }

int cuCtxGetCurrent(handle* context) { return give(context, the_context); }
int cuCtxGetDevice(int* device) { return give(device, 0); }
int cuStreamGetCtx(handle /*stream*/, handle* context) { return give(context, the_context); }
int cuStreamIsCapturing(handle /*stream*/, int* status) { return give(status, 0); }
int cuStreamCreate(handle* stream) { return give(stream, last_handle += 16); }
int cuEventCreate(handle* event) { return give(event, last_handle += 16); }
int cuEventElapsedTime(float* milliseconds) { return give(milliseconds, elapsed); }
int cuMemHostGetDevicePointer_v2(void** address, void* host) { return give(address, host); }
/// A kernel's handle is its name.
int cuFuncGetName(const char** name, const char* kernel) { return give(name, kernel); }

int cuInit() { return 0; }
int cuDriverGetVersion(int* version) { return give(version, 13000); }
int cuDeviceGetName(char* name) { return give(name, '\0'); }
int cuDeviceGetCount(int* count) { return give(count, 1); }
int cuDeviceGet(int* device) { return give(device, 0); }
int cuDeviceGetUuid_v2(void* uuid) {
  std::memset(uuid, 0x0f, 16);
  return 0;
}

int cuStreamWriteValue32_v2(handle /*stream*/, std::atomic<std::uint32_t>* word,
                            std::uint32_t value) {
  word->store(value, std::memory_order_release);
  return 0;
}
}
#pragma GCC visibility pop
