#include "backends/cuda/driver.hpp"

#include <dlfcn.h>

extern "C" {
[[gnu::visibility("hidden")]] extern const char specinf_dlsym_version[];
[[gnu::visibility("hidden")]] extern specinf::cuda::entry __start_specinf_entries[];
[[gnu::visibility("hidden")]] extern specinf::cuda::entry __stop_specinf_entries[];
}

namespace specinf::cuda {
namespace {

constinit std::atomic<bool> bound{false};
constinit void* glibc_dlsym = nullptr;

}  // namespace

__attribute__((no_sanitize("address", "thread", "undefined"))) dlsym_function
real_dlsym() noexcept {
  void* found = __atomic_load_n(&glibc_dlsym, __ATOMIC_RELAXED);
  if (found == nullptr) {
    found = dlvsym(RTLD_NEXT, "dlsym", specinf_dlsym_version);
    __atomic_store_n(&glibc_dlsym, found, __ATOMIC_RELAXED);
  }
  return reinterpret_cast<dlsym_function>(found);
}

std::span<entry> wrapped_entries() noexcept {
  return {__start_specinf_entries, __stop_specinf_entries};
}

// Takes no lock, which could deadlock with the loader's: racing threads store the same values.
bool bind_driver() noexcept {
  if (bound) return true;
  // Never closed, so the addresses stay valid when the program closes its own handle.
  void* const library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (library != nullptr) {
    const dlsym_function look_up = real_dlsym();
#define SPECINF_BIND(name, parameters) driver.name.address = look_up(library, #name);
    SPECINF_CUDA_IMPORTS(SPECINF_BIND)
    for (entry& each : wrapped_entries()) each.real = look_up(library, each.name);
    bound = true;
  }
  dlerror();
  return library != nullptr;
}

void* wrapper_of(const void* real) noexcept {
  for (const entry& each : wrapped_entries()) {
    if (real != nullptr && each.real == real) return each.wrapper();
  }
  return nullptr;
}

context_scope::context_scope(context_handle wanted) noexcept {
  context_handle current = nullptr;
  if (ok(driver.cuCtxGetCurrent(&current)) && current != wanted) {
    pushed_ = ok(driver.cuCtxPushCurrent_v2(wanted));
  }
}

context_scope::~context_scope() {
  context_handle popped = nullptr;
  if (pushed_) driver.cuCtxPopCurrent_v2(&popped);
}

}  // namespace specinf::cuda
