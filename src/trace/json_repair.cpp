#include "trace/json_repair.hpp"

#include <algorithm>
#include <charconv>
#include <optional>
#include <string_view>

namespace specinf::reading {
namespace {

constexpr std::size_t unicode_escape_bytes = 6;

std::optional<unsigned> unicode_escape(std::string_view text) {
  if (text.size() < unicode_escape_bytes || !text.starts_with("\\u")) return std::nullopt;
  unsigned code = 0;
  const char* const last = text.data() + unicode_escape_bytes;
  if (std::from_chars(text.data() + 2, last, code, 16).ptr != last) return std::nullopt;
  return code;
}

/// Mends the escape that starts `text`, and returns how many bytes it takes up.
std::size_t repair_escape(std::span<char> text) {
  const std::string_view view{text.data(), text.size()};
  if (view.size() < 2 || std::string_view{"\"\\/bfnrt"}.find(view[1]) != std::string_view::npos) {
    return 2;
  }
  if (view[1] == 'u' && view.size() < 2 * unicode_escape_bytes) return 2;  // Too soon to tell.
  const auto code = unicode_escape(view);
  if (!code) {
    text[0] = '/';
    return 1;
  }
  if ((*code & 0xfc00) == 0xd800) {
    const unsigned next = unicode_escape(view.substr(unicode_escape_bytes)).value_or(0);
    if ((next & 0xfc00) == 0xdc00) return 2 * unicode_escape_bytes;
  }
  if ((*code & 0xf800) == 0xd800) std::copy_n("fffd", 4, text.begin() + 2);
  return unicode_escape_bytes;
}

/// Returns the position after the closing quote of the string that opens at `at`.
std::size_t repair_string(std::span<char> text, std::size_t at) {
  for (++at; at < text.size() && text[at] != '"';) {
    if (static_cast<unsigned char>(text[at]) < 0x20) text[at] = ' ';
    at += text[at] == '\\' ? repair_escape(text.subspan(at)) : 1;
  }
  return at + 1;
}

/// Returns the length of the word that it replaced, or 1.
std::size_t repair_missing_number(std::span<char> text) {
  const std::string_view view{text.data(), text.size()};
  for (const std::string_view word :
       {"N/A", "n/a", "NaN", "nan", "-nan", "inf", "-inf", "Infinity", "-Infinity"}) {
    if (!view.starts_with(word)) continue;
    std::fill_n(text.begin(), word.size(), ' ');
    text[0] = text[1] = '"';
    return word.size();
  }
  return 1;
}

}  // namespace

std::size_t repair_json_value(std::span<char> text) {
  int depth = 0;
  for (std::size_t at = 0; at < text.size();) {
    const char c = text[at];
    if (c == '{' || c == '[') ++depth;
    if (c == '}' || c == ']') --depth;
    at = c == '"' ? repair_string(text, at) : at + repair_missing_number(text.subspan(at));
    if (depth <= 0) return std::min(at, text.size());
  }
  return text.size();
}

}  // namespace specinf::reading
