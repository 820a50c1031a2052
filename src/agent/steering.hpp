#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace specinf {

/// What an operator has asked for since training started.
struct steering {
  bool paused = false;
  std::optional<double> limit;  ///< Takes the place of `--max-slowdown`.

  bool operator==(const steering&) const = default;
};

/// Steering kept as two files, so that it outlives agents and crosses shared storage: `paused`
/// counts by being there, and `limit` holds a share.
class steering_files {
 public:
  /// For everything that uses a run-time folder or a recording's folder.
  explicit steering_files(const std::filesystem::path& folder);
  /// For one claim in a run-time folder.
  steering_files(const std::filesystem::path& folder, std::uint64_t job);

  /// A file that cannot be read or understood counts as a pause.
  [[nodiscard]] steering read() const;
  // These throw.
  void set_paused(bool paused) const;
  void set_limit(std::optional<double> limit) const;

 private:
  std::string paused_, limit_;
};

}  // namespace specinf
