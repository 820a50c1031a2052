#pragma once

#include <optional>
#include <string_view>

#include "core/time.hpp"

namespace specinf::reading {

/// The unit in which a column or key of that name counts, where the name says so. Nothing if it is
/// not a name for the time of arrival.
struct time_name {
  std::optional<duration> unit;
};
[[nodiscard]] std::optional<time_name> as_time_name(std::string_view name);

/// Nanoseconds from some origin.
struct arrival_time {
  long double nanoseconds = 0;
  bool is_date = false;
};

/// A date with the year first and a time of day, or a number. A number without a `unit` is taken
/// for a Unix time if it is as large as one, and else counts in `usual_unit`.
[[nodiscard]] std::optional<arrival_time> parse_arrival_time(std::string_view text,
                                                             std::optional<duration> unit,
                                                             duration usual_unit);

}  // namespace specinf::reading
