#pragma once

// Defines exports, and enters them in the resolver's table.

#include <type_traits>

#include "support/driver/driver.hpp"

namespace specinf::test_driver {

/// The resolver gives `address` for `name` from version `since` until the name's next entry.
struct entry {
  entry(const char* name, int since, flavour streams, void* address) noexcept;

  std::string_view name;
  int since;
  flavour streams;
  void* address;
  const entry* next;
};

template <class Body>
CUresult result_of(const Body& body) {
  try {
    if constexpr (std::is_same_v<decltype(body()), CUresult>) {
      return body();
    } else {
      body();
      return CUDA_SUCCESS;
    }
  } catch (const failure& failed) {
    return failed.code;
  }
}

template <class Body>
CUresult result_under_lock(const Body& body) {
  driver* const instance = driver::instance();
  if (instance == nullptr) return CUDA_ERROR_NOT_INITIALIZED;
  const std::lock_guard held{instance->lock};
  return instance->shut_down ? CUDA_ERROR_DEINITIALIZED : result_of(body);
}

}  // namespace specinf::test_driver

// NOLINTBEGIN(bugprone-macro-parentheses)
#define DRIVER_EXPORT(run, name, symbol, since, flavour_name, parameters, ...) \
  extern "C" [[gnu::visibility("default")]] CUresult symbol parameters {       \
    [[maybe_unused]] constexpr flavour null_means = flavour::flavour_name;     \
    return run([&] { return __VA_ARGS__; });                                   \
  }                                                                            \
  const entry entry_of_##symbol {                                              \
    name, since, flavour::flavour_name, reinterpret_cast<void*>(&symbol)       \
  }

/// The export `base` + `suffix`, whose body is one expression. It fails by throwing `failure`.
#define ENTRY(base, suffix, since, parameters, ...) \
  DRIVER_EXPORT(result_under_lock, #base, base##suffix, since, legacy, parameters, __VA_ARGS__)

/// One that works before `cuInit`.
#define EARLY_ENTRY(base, suffix, since, parameters, ...) \
  DRIVER_EXPORT(result_of, #base, base##suffix, since, legacy, parameters, __VA_ARGS__)

/// An export and its per-thread twin, between which the body tells by `null_means`.
#define TWIN_ENTRIES(twin, base, suffix, since, parameters, ...)                                 \
  DRIVER_EXPORT(result_under_lock, #base, base##suffix, since, legacy, parameters, __VA_ARGS__); \
  DRIVER_EXPORT(result_under_lock, #base, base##suffix##twin, since, per_thread, parameters,     \
                __VA_ARGS__)
#define STREAM_ENTRY(...) TWIN_ENTRIES(_ptsz, __VA_ARGS__)
#define BLOCKING_ENTRY(...) TWIN_ENTRIES(_ptds, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)
