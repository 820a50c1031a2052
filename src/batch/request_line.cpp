#include "batch/request_line.hpp"

#include <fmt/format.h>

#include "batch/json_text.hpp"
#include "common/error.hpp"
#include "core/hash.hpp"
#include "gateway/address.hpp"
#include "gateway/message.hpp"

namespace specinf::batch {
namespace {

bool is_post(const json_outline::member* method) {
  return method == nullptr || gateway::same_ignoring_case(method->text.value_or(""), "POST");
}

std::optional<std::string> path_in(const json_outline::member* url) {
  if (url == nullptr || !url->text) return std::nullopt;
  try {
    return gateway::parse_path(*url->text);
  } catch (const input_error&) {
    return std::nullopt;
  }
}

bool asks_for_stream(std::string_view body) {
  if (body.find("\"stream\":true") == std::string_view::npos) return false;
  const json_outline outline{body};
  const json_outline::member* stream = outline.find("stream");
  return stream != nullptr && stream->source == "true";
}

std::optional<fault> read_into(request_line& request, std::string_view line) {
  const json_outline outline{line};
  const json_outline::member* id = outline.find("custom_id");
  if (id != nullptr && id->text && !id->text->empty() && id->text->size() <= most_id_bytes) {
    request.custom_id = id->text;
    request.custom_id_json = id->source;
  }
  if (!outline.is_object()) {
    return fault{"invalid_json_line",
                 (outline.fault().empty() ? "it is not a JSON object" : outline.fault()) +
                     "; write each request as one object on one line, in UTF-8"};
  }
  if (!request.custom_id) {
    return fault{"invalid_custom_id",
                 fmt::format("\"custom_id\" must be a string of 1 to {} bytes", most_id_bytes)};
  }
  if (!is_post(outline.find("method"))) return fault{"invalid_method", "\"method\" must be POST"};
  const std::optional<std::string> path = path_in(outline.find("url"));
  if (!path) return fault{"invalid_url", "\"url\" must be a path, such as /v1/chat/completions"};
  request.path = *path;
  const json_outline::member* body = outline.find("body");
  if (body == nullptr || !body->source.starts_with('{')) {
    return fault{"invalid_body", "\"body\" must be a JSON object"};
  }
  request.body = compact_json(body->source);
  if (asks_for_stream(request.body)) {
    return fault{"invalid_body", "a batch stores whole answers; leave out \"stream\""};
  }
  return std::nullopt;
}

}  // namespace

request_line::request_line(std::string_view line) { flaw = read_into(*this, line); }

std::uint64_t request_line::fingerprint() const {
  return mixed(mixed(hash_of(custom_id.value_or("")), hash_of(path)), hash_of(body));
}

}  // namespace specinf::batch
