#include "trace/arrival_file.hpp"

#include <fmt/format.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/error.hpp"
#include "common/text.hpp"
#include "trace/arrival_time.hpp"
#include "trace/input_file.hpp"

namespace specinf {
namespace {

using reading::arrival_time;
using reading::time_name;

constexpr std::size_t longest_line = 1 << 20;
constexpr std::size_t most_title_lines = 20;
constexpr std::size_t most_lines_in_a_row = 1000;
constexpr duration longest_file = 24h * 366;
constexpr std::string_view separators = ",;\t|";
constexpr std::string_view time_forms =
    "write it as 2023-11-16 18:15:46.68, or as a number such as 12.5";

std::string_view trimmed(std::string_view text, std::string_view blanks = " \t\r") {
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::vector<std::string_view> cells_of(std::string_view line, char separator) {
  std::vector<std::string_view> cells;
  bool quoted = false;
  std::size_t from = 0;
  for (std::size_t i = 0; i <= line.size(); ++i) {
    if (i < line.size() && line[i] == '"') quoted = !quoted;
    if (i < line.size() && (quoted || line[i] != separator)) continue;
    cells.push_back(trimmed(line.substr(from, i - from), " \t\r\""));
    from = i + 1;
  }
  return cells;
}

/// Finds an object's first own member that is a time. Numbers come as strings.
// NOLINTBEGIN(readability-identifier-naming, bugprone-derived-method-shadowing-base-method)
struct time_finder : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, time_finder> {
  bool Key(const char* key, rapidjson::SizeType size, bool /*copy*/) {
    last_key = depth == 1 ? reading::as_time_name({key, size}) : std::nullopt;
    return true;
  }
  bool String(const char* value, rapidjson::SizeType size, bool /*copy*/) {
    if (depth != 1 || name || !last_key) return true;
    name = last_key;
    text.assign(value, size);
    return true;
  }
  bool StartObject() { return ++depth > 0; }
  bool StartArray() { return ++depth > 0; }
  bool EndObject(rapidjson::SizeType /*members*/) { return --depth >= 0; }
  bool EndArray(rapidjson::SizeType /*elements*/) { return --depth >= 0; }

  int depth = 0;
  std::optional<time_name> last_key, name;
  std::string text;
};
// NOLINTEND(readability-identifier-naming, bugprone-derived-method-shadowing-base-method)

/// Takes a file line by line. Errors name neither the file nor the line.
class arrival_reader {
 public:
  /// Whether a quoted cell is still open at the end of `line`.
  [[nodiscard]] bool continues(std::string_view line) const {
    return column_ && std::count(line.begin(), line.end(), '"') % 2 != 0;
  }

  void take(std::string_view line) {
    if (line.find('\0') != std::string_view::npos) {
      throw input_error("it is not UTF-8 text; save it as CSV in UTF-8");
    }
    if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
    const std::string_view content = trimmed(line, " \t\r,;|\"");
    if (content.empty() || content.starts_with('#')) return;
    if (column_) {
      take_row(line);
    } else if (content.starts_with('{') || !times_.empty()) {
      take_json(line);
    } else {
      look_for_table(line);
    }
  }

  [[nodiscard]] std::vector<duration> finish() {
    if (times_.empty() && !column_ && titles_ > 0) refuse_form();
    if (times_.size() < 2)
      throw input_error("it has fewer than two requests; give one on each line");
    std::sort(times_.begin(), times_.end());
    const long double length = times_.back() - times_.front();
    if (length < 1 || length > longest_file.count()) {
      throw input_error(length < 1 ? "all its requests have the same time; give finer times"
                                   : "its times span over a year; put their unit in their name, "
                                     "as in timestamp_ms");
    }
    std::vector<duration> offsets;
    offsets.reserve(times_.size());
    for (const long double each : times_) offsets.emplace_back(std::llround(each - times_.front()));
    return offsets;
  }

 private:
  struct column {
    char separator;
    std::size_t index;
    std::size_t width;
    time_name name;
  };

  [[noreturn]] static void refuse_form() {
    throw input_error(
        "no times of arrival were found; give a CSV file with a column named timestamp, or one "
        "JSON object on each line with that key");
  }

  void look_for_table(std::string_view line) {
    const char separator =
        *std::max_element(separators.begin(), separators.end(), [line](char left, char right) {
          return cells_of(line, left).size() < cells_of(line, right).size();
        });
    const std::vector<std::string_view> cells = cells_of(line, separator);
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const std::optional<time_name> name = reading::as_time_name(cells[i]);
      if (!name) continue;
      column_ = {separator, i, cells.size(), *name};
      return;
    }
    // With no header, only a date or a lone number is sure to be the time.
    const auto first = reading::parse_arrival_time(cells.front(), std::nullopt, 1s);
    if (first && (first->is_date || cells.size() == 1)) {
      column_ = {separator, 0, cells.size(), {}};
      take_row(line);
    } else if (++titles_ > most_title_lines) {
      refuse_form();
    }
  }

  void take_row(std::string_view line) {
    const std::vector<std::string_view> cells = cells_of(line, column_->separator);
    if (cells.size() <= column_->index) throw input_error("it has no cell for the time");
    if (std::any_of(
            cells.begin() + static_cast<std::ptrdiff_t>(std::min(column_->width, cells.size())),
            cells.end(), [](std::string_view cell) { return !cell.empty(); })) {
      throw input_error("it has more cells than the first row; write decimals with a point");
    }
    std::string cell{cells[column_->index]};
    if (reading::as_time_name(cell)) return;  // Files that were joined repeat their header.
    if (column_->separator == ';') std::replace(cell.begin(), cell.end(), ',', '.');
    add(cell, column_->name, 1s);
  }

  void take_json(std::string_view line) {
    constexpr unsigned flags =
        rapidjson::kParseIterativeFlag | rapidjson::kParseNumbersAsStringsFlag;
    time_finder found;
    rapidjson::MemoryStream text{line.data(), line.size()};
    if (!trimmed(line).starts_with('{') || !rapidjson::Reader{}.Parse<flags>(text, found)) {
      throw input_error("it is not a whole JSON object; give one on each line");
    }
    if (!found.name) throw input_error("it has no timestamp; give each request one");
    add(found.text, *found.name, 1ms);
  }

  void add(std::string_view text, const time_name& name, duration usual_unit) {
    const std::optional<arrival_time> time =
        reading::parse_arrival_time(text, name.unit, usual_unit);
    if (!time || (!times_.empty() && time->is_date != has_dates_)) {
      throw input_error(fmt::format("'{}' is no time{}; {}", printable(text.substr(0, 60)),
                                    time ? " of the same kind as those before" : "", time_forms));
    }
    if (times_.size() == most_arrivals) {
      throw input_error(
          fmt::format("that passes the limit of {} requests; cut the file", most_arrivals));
    }
    has_dates_ = time->is_date;
    times_.push_back(time->nanoseconds);
  }

  std::optional<column> column_;
  std::size_t titles_ = 0;
  bool has_dates_ = false;
  std::vector<long double> times_;
};

void read_lines(reading::input_file& file, arrival_reader& reader, std::uint64_t& line) {
  std::string text;
  for (bool more = true; more;) {
    more = file.append_to(text);
    if (!more) text += '\n';
    std::size_t from = 0;
    std::uint64_t inner_lines = 0;
    for (std::size_t to = 0; (to = text.find_first_of("\r\n", to)) != std::string::npos; ++to) {
      if (to + 1 == text.size() && more) break;
      if (text.compare(to, 2, "\r\n") == 0) continue;
      const std::string_view row = std::string_view{text}.substr(from, to - from);
      if (reader.continues(row) && ++inner_lines < most_lines_in_a_row) continue;
      if (inner_lines >= most_lines_in_a_row) break;
      reader.take(row);
      line += 1 + std::exchange(inner_lines, 0);
      from = to + 1;
    }
    text.erase(0, from);
    if (inner_lines >= most_lines_in_a_row || (!more && !text.empty())) {
      throw input_error("a quotation mark is not closed; close or remove it");
    }
    if (text.size() > longest_line) throw input_error("it is longer than the limit of 1 MiB");
  }
}

}  // namespace

std::vector<duration> read_arrival_file(const std::filesystem::path& path) {
  std::uint64_t line = 0;
  try {
    reading::input_file file{path};
    arrival_reader reader;
    line = 1;
    read_lines(file, reader, line);
    line = 0;
    return reader.finish();
  } catch (const input_error& error) {
    throw input_error(fmt::format("{}{}: {}", printable(path.string()),
                                  line > 0 ? fmt::format(", line {}", line) : "", error.what()));
  }
}

}  // namespace specinf
