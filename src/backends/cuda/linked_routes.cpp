// Refers to the driver's launch calls by ordinary symbol binding, and shows where they were bound.

#include <string_view>

#define SPECINF_LAUNCH_CALLS(X)     \
  X(cuLaunchKernel)                 \
  X(cuLaunchKernel_ptsz)            \
  X(cuLaunchKernelEx)               \
  X(cuLaunchKernelEx_ptsz)          \
  X(cuLaunchCooperativeKernel)      \
  X(cuLaunchCooperativeKernel_ptsz) \
  X(cuGraphLaunch)                  \
  X(cuGraphLaunch_ptsz)

#define SPECINF_DECLARE(call) extern "C" void call();
SPECINF_LAUNCH_CALLS(SPECINF_DECLARE)

extern "C" [[gnu::visibility("default")]] void* specinf_bound_address(const char* name) {
#define SPECINF_MATCH(call) \
  if (std::string_view{name} == #call) return reinterpret_cast<void*>(&(call));
  SPECINF_LAUNCH_CALLS(SPECINF_MATCH)
  return nullptr;
}
