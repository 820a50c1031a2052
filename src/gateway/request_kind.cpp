#include "gateway/request_kind.hpp"

#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <initializer_list>

namespace specinf::gateway {
namespace {

constexpr int deepest_nesting = 128;

bool is_one_of(std::string_view path, std::initializer_list<std::string_view> paths) {
  return std::ranges::find(paths, path) != paths.end();
}

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): that is how a handler is written.
/// Stops the parser at the value of the outermost object's "stream".
struct stream_finder : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, stream_finder> {
  [[nodiscard]] bool Default() const { return !at_value; }
  bool Bool(bool value) {
    found = at_value && value;
    return !at_value;
  }
  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    at_value = depth == 1 && std::string_view{text, size} == "stream";
    return true;
  }
  bool StartObject() { return !at_value && ++depth <= deepest_nesting; }
  bool StartArray() { return StartObject(); }
  bool EndObject(rapidjson::SizeType /*members*/) { return --depth > 0; }
  bool EndArray(rapidjson::SizeType items) { return EndObject(items); }

  int depth = 0;
  bool at_value = false, found = false;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace

request_kind kind_of(const request& asked, std::string_view ready_path) {
  using enum request_kind;
  const std::string_view path = asked.path();
  if (asked.method == "OPTIONS" || path == "/v2/repository/index") return other;
  if ((asked.method != "GET" && asked.method != "HEAD") || !asked.body.empty()) return inference;
  if (is_one_of(path, {"/livez", "/v2/health/live"})) return liveness;
  if (asked.target == ready_path ||
      is_one_of(path, {"/readyz", "/health", "/healthz", "/ping", "/v2/health/ready"})) {
    return readiness;
  }
  if (path == "/metrics" || (path.starts_with("/v2/models/") && path.ends_with("/stats"))) {
    return other;
  }
  const bool describes = is_one_of(path, {"/v1/models", "/v2", "/v2/models", "/version"}) ||
                         path.starts_with("/v1/models/") || path.starts_with("/v2/models/");
  return describes ? description : inference;
}

bool wants_stream(const request& asked) {
  if (asked.path().ends_with("generate_stream") ||
      asked.headers.find("Accept").value_or("").starts_with("text/event-stream")) {
    return true;
  }
  if (asked.body.find("\"stream\"") == std::string::npos) return false;
  rapidjson::MemoryStream text{asked.body.data(), asked.body.size()};
  stream_finder finder;
  rapidjson::Reader{}.Parse<rapidjson::kParseNumbersAsStringsFlag>(text, finder);
  return finder.found;
}

}  // namespace specinf::gateway
