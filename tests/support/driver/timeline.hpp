#pragma once

#include <string>

#include "support/driver/operation.hpp"

namespace specinf::test_driver {

/// The ground truth that tests read. A line for each finished operation, separated by tabs:
/// pid, device, stream, kind, enqueue, start, end (CLOCK_MONOTONIC ns) and name.
class timeline {
 public:
  /// With an empty path, nothing is kept.
  explicit timeline(const std::string& path);

  void add(int device, const operation& finished);
  /// Appends whole lines in one write, so that processes can share the file.
  void flush();
  [[nodiscard]] bool has_unwritten() const { return !unwritten_.empty(); }

 private:
  int file_ = -1;
  std::string pid_;
  std::string unwritten_;
};

}  // namespace specinf::test_driver
