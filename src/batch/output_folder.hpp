#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "batch/line_file.hpp"
#include "batch/records.hpp"
#include "batch/shard.hpp"

namespace specinf::batch {

enum class record_kind : std::uint8_t { output, errors };

/// One shard's hold on a batch's output folder. The records themselves say what is done, so there
/// is no second file that could disagree with them. Errors are `input_error`s.
class output_folder {
 public:
  /// Makes the folder, or checks its version. It throws if a run whose shard overlaps is alive.
  output_folder(std::filesystem::path path, const shard& own);

  /// Shows each record of this shard, whichever shard wrote it, and removes those that are not to
  /// be kept, and torn last lines. Call it before appending to that kind of file.
  void review(record_kind kind, const std::function<bool(const stored_record&)>& keep);
  void append(record_kind kind, std::string record);
  void sync();

  [[nodiscard]] std::filesystem::path file_of(record_kind kind) const;

 private:
  void check_version() const;
  [[nodiscard]] std::vector<std::filesystem::path> overlapping_files(record_kind kind) const;
  /// Returns the numbers of the lines that are to go.
  [[nodiscard]] std::vector<std::uint64_t> review_file(
      const std::filesystem::path& file, const std::function<bool(const stored_record&)>& keep);

  std::filesystem::path path_;
  shard own_;
  descriptor locks_;
  std::array<std::optional<line_writer>, 2> writers_;
};

}  // namespace specinf::batch
