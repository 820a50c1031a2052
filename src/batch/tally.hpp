#pragma once

#include <cstdint>

namespace specinf::batch {

/// Counts of one shard's lines. A bad line counts as failed.
struct tally {
  std::uint64_t total = 0;
  std::uint64_t done = 0;
  std::uint64_t failed = 0;

  [[nodiscard]] std::uint64_t settled() const { return done + failed; }
  [[nodiscard]] std::uint64_t left() const { return total - settled(); }
};

}  // namespace specinf::batch
