#pragma once

#include <span>

namespace specinf::reading {

/// Mends what profilers write and JSON forbids, in the one value that starts `text`. No byte
/// moves, so positions in messages stay true:
/// - a control character inside a string becomes a space;
/// - a backslash that starts no escape becomes a slash, and half a surrogate pair U+FFFD;
/// - a bare `N/A`, `nan` or `inf` becomes an empty string.
/// `text` may stop short of the value's end, and the call be repeated with more. Returns how many
/// bytes it went over.
std::size_t repair_json_value(std::span<char> text);

}  // namespace specinf::reading
