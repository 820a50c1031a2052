#pragma once

#include <filesystem>

namespace specinf {

/// Makes the run-time folder if need be, and returns its absolute path. Throws `input_error`, with
/// the remedy, if it cannot be used.
[[nodiscard]] std::filesystem::path prepare_runtime_folder();

/// Opens or makes a file there, close-on-exec, for everyone who may use the folder. Throws.
[[nodiscard]] int open_in_folder(const std::filesystem::path& file);

}  // namespace specinf
