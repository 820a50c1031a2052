#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace specinf::batch {

/// Each `custom_id` has a place by its hash, and a shard is a range of places. So an item's shard
/// does not depend on the rest of the file, and shards of different counts can be compared.
struct shard {
  static constexpr std::uint64_t places = std::uint64_t{1} << 30;
  static constexpr int most = 100'000;

  int index = 0;
  int count = 1;

  [[nodiscard]] std::uint64_t begin() const { return places * index / count; }
  [[nodiscard]] std::uint64_t end() const { return places * (index + 1) / count; }
  [[nodiscard]] bool overlaps(const shard& other) const {
    return begin() < other.end() && other.begin() < end();
  }
  /// A line without an id belongs to the first shard.
  [[nodiscard]] bool holds(const std::optional<std::string>& custom_id) const;
};

/// Takes what is not given from the launcher's variables, and then says so. Throws `input_error`.
[[nodiscard]] shard choose_shard(std::optional<int> index, std::optional<int> count);

}  // namespace specinf::batch
