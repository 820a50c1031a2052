#include "trace/arrival_time.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <memory>
#include <string>

namespace specinf::reading {
namespace {

constexpr std::array<std::string_view, 9> time_names{"timestamp", "time",      "arrivaltime",
                                                     "arrival",   "arrivedat", "datetime",
                                                     "starttime", "createdat", "ts"};
constexpr std::array<std::pair<std::string_view, duration>, 8> unit_names{{{"s", 1s},
                                                                           {"sec", 1s},
                                                                           {"seconds", 1s},
                                                                           {"ms", 1ms},
                                                                           {"milliseconds", 1ms},
                                                                           {"us", 1us},
                                                                           {"microseconds", 1us},
                                                                           {"ns", 1ns}}};

/// Takes what it recognises off the front of a text.
class scanner {
 public:
  explicit scanner(std::string_view text) : rest_(text) {}

  bool skip(std::string_view any_of) {
    if (rest_.empty() || any_of.find(rest_.front()) == std::string_view::npos) return false;
    rest_.remove_prefix(1);
    return true;
  }
  bool number(int& value, std::size_t least_digits, std::size_t most_digits) {
    const std::size_t digits =
        std::min({rest_.find_first_not_of("0123456789"), rest_.size(), most_digits});
    const std::string_view own = rest_.substr(0, digits);
    std::from_chars(own.data(), own.data() + own.size(), value);
    rest_.remove_prefix(digits);
    return digits >= least_digits;
  }
  long double fraction() {
    long double sum = 0;
    long double place = 0.1L;
    for (int digit = 0; number(digit, 1, 1); place /= 10) sum += digit * place;
    return sum;
  }
  [[nodiscard]] std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

/// How far the zone is ahead of UTC.
std::optional<std::chrono::minutes> parse_zone(scanner text) {
  text.skip(" ");
  if (text.rest().empty() || text.rest() == "Z" || text.rest() == "UTC") return 0min;
  const int sign = text.rest().front() == '-' ? -1 : 1;
  int hours = 0;
  int minutes = 0;
  if (!text.skip("+-") || !text.number(hours, 2, 2)) return std::nullopt;
  text.skip(":");
  text.number(minutes, 0, 2);
  if (!text.rest().empty()) return std::nullopt;
  return sign * std::chrono::minutes{60 * hours + minutes};
}

std::optional<long double> parse_date(std::string_view whole) {
  scanner text{whole};
  int year = 0, month = 0, day = 0, hour = 0, minute = 0, second = 0;
  if (!(text.number(year, 4, 4) && text.skip("-/") && text.number(month, 1, 2) && text.skip("-/") &&
        text.number(day, 1, 2) && text.skip("T ") && text.number(hour, 1, 2) && text.skip(":") &&
        text.number(minute, 2, 2) && text.skip(":") && text.number(second, 2, 2))) {
    return std::nullopt;
  }
  const long double fraction = text.skip(".,") ? text.fraction() : 0;
  const std::optional<std::chrono::minutes> zone = parse_zone(text);
  const std::chrono::year_month_day date = std::chrono::year{year} / month / day;
  if (!zone || !date.ok() || hour > 23 || minute > 59 || second > 60) return std::nullopt;
  const std::chrono::seconds since = std::chrono::sys_days{date}.time_since_epoch() + hour * 1h +
                                     minute * 1min + second * 1s - *zone;
  return (static_cast<long double>(since.count()) + fraction) * 1e9L;
}

/// The unit in which `value` is a Unix time from 2001 to 2096.
std::optional<duration> unix_unit(long double value) {
  for (duration unit = 1s; unit > 0ns; unit /= 1000) {
    const long double nanoseconds = value * unit.count();
    if (nanoseconds >= 1e18L && nanoseconds < 4e18L) return unit;
  }
  return std::nullopt;
}

}  // namespace

std::optional<time_name> as_time_name(std::string_view name) {
  std::string letters;
  for (const unsigned char each : name) {
    if (std::isalnum(each) != 0 || each >= 0x80) letters += static_cast<char>(std::tolower(each));
  }
  for (const std::string_view stem : time_names) {
    if (!letters.starts_with(stem)) continue;
    const std::string_view suffix = std::string_view{letters}.substr(stem.size());
    if (suffix.empty() || suffix == "utc") return time_name{};
    // "Timestamps" is a plural, where "timestamp_s" has a unit.
    if (suffix == "s" && name.size() == letters.size()) return time_name{};
    for (const auto& [unit_name, unit] : unit_names) {
      if (suffix == unit_name) return time_name{unit};
    }
  }
  return std::nullopt;
}

std::optional<arrival_time> parse_arrival_time(std::string_view text, std::optional<duration> unit,
                                               duration usual_unit) {
  if (const std::optional<long double> date = parse_date(text)) return arrival_time{*date, true};
  long double value = 0;
  const auto [stop, fault] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (fault != std::errc{} || stop != std::to_address(text.end()) || !(std::abs(value) < 1e20L))
    return std::nullopt;
  return arrival_time{value * unit.value_or(unix_unit(value).value_or(usual_unit)).count()};
}

}  // namespace specinf::reading
