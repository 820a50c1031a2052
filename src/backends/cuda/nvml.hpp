#pragma once

// NVML is a library of its own, which would tell a filler the device's true size.

#include <string_view>

namespace specinf::cuda {

/// Our wrapper for that function of NVML's, or null.
[[nodiscard]] void* nvml_wrapper_named(std::string_view name) noexcept;

}  // namespace specinf::cuda
