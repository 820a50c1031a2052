#pragma once

#include <filesystem>

#include "launcher/devices.hpp"
#include "launcher/tenant_environment.hpp"

namespace specinf {

/// For `train --sharing mps`: starts the folder's private daemon unless one answers, and checks
/// that a process which uses it sees the same GPUs, all under MPS. Returns the trainer's variables.
///
/// The daemon stays until this process, all that inherit from it, and every filler that joined have
/// ended. If the GPUs are under someone else's daemon already, that one is used.
/// Throws with the cause, and then holds nothing.
[[nodiscard]] environment_changes train_under_mps(const std::filesystem::path& runtime_folder,
                                                  const gpu_survey& without);

}  // namespace specinf
