#pragma once

#include <cstddef>
#include <deque>
#include <filesystem>
#include <optional>
#include <string>

#include "batch/input.hpp"
#include "batch/output_folder.hpp"
#include "batch/tally.hpp"

namespace specinf::batch {

/// What is left of a shard. An item that is taken is either put back or settled, once.
class ledger {
 public:
  /// Compares the input with the folder's records, and records the bad lines.
  ledger(const std::filesystem::path& requests, const std::filesystem::path& folder,
         const shard& own, bool retry_failed);

  /// Null if none waits.
  [[nodiscard]] const item* next() const { return waiting_.empty() ? nullptr : &waiting_.front(); }
  [[nodiscard]] item take();
  void put_back(const item& unsettled) { waiting_.push_front(unsettled); }
  [[nodiscard]] request_line request_of(const item& taken) const {
    return input_.request_of(taken);
  }
  void settle(const request_line& request, const gateway::response& answer);
  void settle(const request_line& request, const item& taken, const fault& why);
  void sync() { folder_->sync(); }

  [[nodiscard]] const tally& counts() const { return counts_; }

 private:
  /// Both remove from `work` what has a record that stands.
  void pass_over_results(inventory& work);
  void pass_over_failures(inventory& work, bool retry_failed);

  input input_;
  std::optional<output_folder> folder_;  ///< Made only once the input has proved usable.
  std::deque<item> waiting_;
  tally counts_;
};

}  // namespace specinf::batch
