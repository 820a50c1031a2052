#pragma once

#include <filesystem>

namespace specinf {

/// Makes the run-time folder if need be, and returns its absolute path. Throws `input_error`, with
/// the remedy, if it cannot be used.
[[nodiscard]] std::filesystem::path prepare_runtime_folder();

/// Lets everyone who may use the folder use this file in it, whatever the umask is.
void share_like_folder(const std::filesystem::path& file);

/// Opens or makes such a file, close-on-exec. Throws.
[[nodiscard]] int open_in_folder(const std::filesystem::path& file);

/// Whether it is the default folder of a Slurm job, which no later job would use.
[[nodiscard]] bool is_job_folder(const std::filesystem::path& folder);

}  // namespace specinf
