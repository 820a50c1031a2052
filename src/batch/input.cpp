#include "batch/input.hpp"

#include <fmt/format.h>

#include "batch/limits.hpp"
#include "batch/records.hpp"
#include "common/error.hpp"
#include "common/text.hpp"

namespace specinf::batch {
namespace {

constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";

/// Files that were joined have a byte order mark on later lines too.
void drop_mark(line_reader::line& line) {
  if (!line.text.starts_with(utf8_mark)) return;
  line.text.remove_prefix(utf8_mark.size());
  line.offset += utf8_mark.size();
}

bool is_blank(const line_reader::line& line) {
  return !line.oversized && line.text.find_first_not_of(" \t\r") == std::string_view::npos;
}

request_line request_in(const line_reader::line& line) {
  request_line request{line.text};
  if (line.oversized) {
    request.flaw = {"line_too_long",
                    fmt::format("it is over the limit of {} MiB", most_line_bytes >> 20)};
  }
  return request;
}

}  // namespace

input::input(const std::filesystem::path& path)
    : name_(printable(path.string())), lines_(path, most_line_bytes) {
  const std::string start = lines_.read_at(0, 2);
  if (start == "\x1F\x8B") throw input_error(name_ + " is compressed; gunzip it first");
  if (start == "\xFF\xFE" || start == "\xFE\xFF") {
    throw input_error(name_ + " is in UTF-16; save it as UTF-8");
  }
}

inventory input::survey(const shard& own) {
  inventory found;
  bool any_request = false;
  std::string first_flaw_of_file;
  while (std::optional<line_reader::line> line = lines_.next()) {
    drop_mark(*line);
    if (is_blank(*line)) continue;
    request_line request = request_in(*line);
    const auto note_flaw = [&](std::string& first) {
      if (first.empty()) first = fmt::format("line {}: {}", line->number, request.flaw->message);
    };
    any_request = any_request || !request.flaw;
    if (request.flaw) note_flaw(first_flaw_of_file);
    if (!own.holds(request.custom_id)) continue;
    if (!request.flaw) {
      const item entry{line->number, line->offset, request.fingerprint(),
                       static_cast<std::uint32_t>(line->text.size())};
      const auto [earlier, is_new] = found.items.try_emplace(*request.custom_id, entry);
      if (is_new) continue;
      request.flaw = {"duplicate_custom_id",
                      fmt::format("line {} has this \"custom_id\" too, and only that one is sent",
                                  earlier->second.line)};
    }
    note_flaw(found.first_flaw);
    found.bad_line_records.push_back(bad_line_record(request, line->number));
  }
  if (!any_request) {
    throw input_error(name_ + " holds no request in OpenAI's batch format: " +
                      (first_flaw_of_file.empty() ? "it is empty" : first_flaw_of_file));
  }
  return found;
}

request_line input::request_of(const item& wanted) const {
  request_line request{lines_.read_at(wanted.offset, wanted.size)};
  if (request.flaw || request.fingerprint() != wanted.fingerprint) {
    throw input_error(fmt::format("{} has changed at line {} while it was being worked through",
                                  name_, wanted.line));
  }
  return request;
}

}  // namespace specinf::batch
