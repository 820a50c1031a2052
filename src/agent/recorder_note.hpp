#pragma once

// How a claim's recorder is doing. It lies in the run-time folder, where `train` and `status` can
// look without touching the recording's own disk.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace specinf {

struct recorder_note {
  std::string folder;
  std::string fault;  ///< Why the last write failed or is overdue, or empty.
};

[[nodiscard]] std::filesystem::path recorder_note_path(const std::filesystem::path& runtime_folder,
                                                       std::uint64_t job);
/// Throws.
void write_recorder_note(const std::filesystem::path& path, const recorder_note& note);
[[nodiscard]] std::optional<recorder_note> read_recorder_note(const std::filesystem::path& path);

}  // namespace specinf
