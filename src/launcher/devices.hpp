#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "board/device_id.hpp"

namespace specinf {

inline constexpr const char* visible_gpus_variable = "CUDA_VISIBLE_DEVICES";

[[nodiscard]] constexpr std::string_view name_of(device_kind kind) noexcept {
  return kind == device_kind::cuda ? "cuda" : "cpu";
}

/// What `--device auto` means: CUDA if there is an NVIDIA device node, unless
/// CUDA_VISIBLE_DEVICES hides every GPU.
[[nodiscard]] device_kind automatic_device_kind();

struct gpu_survey {
  std::vector<device_id> gpus;  ///< The visible ones, by ordinal.
  std::vector<std::string> models;
  int driver_version = 0;  ///< 12040 for CUDA 12.4; 0 with no driver.
  std::string fault;       ///< Why there are no GPUs.
};

/// Asks the driver in a short-lived child, so that this process never initialises CUDA and a
/// driver that hangs or crashes costs at most 20 s.
[[nodiscard]] gpu_survey survey_gpus();

/// "cpu:0, cpu:1".
[[nodiscard]] std::string names_of(const std::vector<device_id>& devices);

}  // namespace specinf
