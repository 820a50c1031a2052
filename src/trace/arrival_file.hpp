#pragma once

#include <filesystem>
#include <vector>

#include "core/time.hpp"

namespace specinf {

inline constexpr std::size_t most_arrivals = 10'000'000;

/// When requests came, ascending from the first at zero. The file is a table or JSON lines, and may
/// be gzipped; docs/replay.md has the forms. Throws `input_error`.
[[nodiscard]] std::vector<duration> read_arrival_file(const std::filesystem::path& path);

}  // namespace specinf
