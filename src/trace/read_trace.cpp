#include <algorithm>
#include <cstring>
#include <utility>

#include "common/error.hpp"
#include "common/text.hpp"
#include "trace/collected.hpp"
#include "trace/json_reader.hpp"
#include "trace/trace.hpp"

namespace specinf {
namespace {

namespace fs = std::filesystem;
using reading::collected;
using reading::field;
using reading::json_reader;
using reading::record;

/// Says what a file is, and what to do, given its first bytes.
std::string why_no_trace(std::string_view start) {
  using namespace std::string_view_literals;
  if (start.empty()) return "it is empty; wait for the profiler to finish writing";
  constexpr std::string_view wide = "it is UTF-16 or UTF-32 text; convert it to UTF-8 with iconv";
  constexpr std::pair<std::string_view, std::string_view> signatures[] = {
      {"\xff\xfe", wide},
      {"\xfe\xff", wide},
      {"\0\0\xfe\xff"sv, wide},
      {"\x1f\x8b", "it is gzipped twice; gunzip it once"},
      {"PK\x03\x04", "it is a zip archive; unpack it first"},
      {"\x28\xb5\x2f\xfd", "it is packed with zstd; unpack it first"},
      {"\xfd\x37zXZ", "it is packed with xz; unpack it first"},
      {"BZh", "it is packed with bzip2; unpack it first"},
      {"version https://git-lfs", "it is a Git LFS pointer; run 'git lfs pull'"},
      {"SQLite format", "it is an SQLite database; record a trace with torch.profiler"},
  };
  for (const auto& [signature, advice] : signatures) {
    if (start.starts_with(signature)) return std::string{advice};
  }
  constexpr std::size_t tar_signature_at = 257;
  if (start.size() > tar_signature_at && start.substr(tar_signature_at).starts_with("ustar")) {
    return "it is a tar archive; unpack it first";
  }
  return "it starts with '" + printable(start.substr(0, 16)) +
         "', which is not JSON. Give a trace from torch.profiler's export_chrome_trace";
}

void read_list(json_reader& reader, collected& into, void (collected::*add)(const record&)) {
  reader.read_array([&] {
    const record& item = reader.read_value();
    try {
      (into.*add)(item);
    } catch (const input_error& error) {
      reader.fail(error.what());
    }
  });
}

void read_document(json_reader& reader, collected& into) {
  bool has_events = false;
  reader.read_object([&](const std::string& key) {
    if (key == "traceEvents") {
      if (std::exchange(has_events, true)) reader.fail("\"traceEvents\" appears twice");
      return read_list(reader, into, &collected::add_event);
    }
    if (key == "deviceProperties" && reader.peek() == '[') {
      return read_list(reader, into, &collected::add_device_properties);
    }
    const record& value = reader.read_value();
    if (key == "distributedInfo") {
      into.rank = value.index(field::rank);
      into.world_size = value.index(field::world_size);
    } else if (key == "baseTimeNanoseconds") {
      into.base_time = duration{value.integer(field::value).value_or(0)};
    }
  });
  if (!has_events) {
    reader.fail(
        "it is JSON, but has no \"traceEvents\". Give a trace from torch.profiler's "
        "export_chrome_trace");
  }
}

void read_file(const fs::path& file, collected& into) {
  json_reader reader{file};
  const int first = reader.peek();
  if (first == '[') {
    read_list(reader, into, &collected::add_event);
  } else if (first == '{') {
    read_document(reader, into);
  } else {
    reader.fail(why_no_trace(reader.ahead()));
  }
  if (reader.peek() != json_reader::end_of_file) {
    reader.fail("more text follows the trace; keep one trace to a file");
  }
}

/// The 3 of "rank3.json" or "rank-3.pt.trace.json".
std::optional<int> rank_in_name(const std::string& name) {
  constexpr std::string_view word = "rank";
  std::size_t at = name.rfind(word);
  if (at == std::string::npos) return std::nullopt;
  at += word.size();
  if (name[at] == '-' || name[at] == '_') ++at;
  const std::size_t digits = std::strspn(name.c_str() + at, "0123456789");
  if (digits == 0 || digits > 6) return std::nullopt;
  return std::stoi(name.substr(at, digits));
}

bool is_named_like_a_trace(std::string name) {
  std::transform(name.begin(), name.end(), name.begin(),
                 [](unsigned char c) { return std::tolower(c); });
  return !name.starts_with('.') && (name.ends_with(".json") || name.ends_with(".json.gz"));
}

std::vector<fs::path> files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator{folder, error}) {
    std::error_code broken_link;  // Reading it will say so.
    if (is_named_like_a_trace(entry.path().filename()) && !entry.is_directory(broken_link) &&
        !entry.is_other(broken_link)) {
      files.push_back(entry.path());
    }
  }
  if (error) throw input_error(printable(folder.string()) + ": " + error.message());
  if (files.empty()) {
    throw input_error(printable(folder.string()) +
                      ": no .json or .json.gz file is directly inside; name the folder that "
                      "holds one job's traces");
  }
  std::sort(files.begin(), files.end(), [](const fs::path& a, const fs::path& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  });
  return files;
}

}  // namespace

std::vector<trace> read_trace(const fs::path& file) {
  try {
    collected found;
    read_file(file, found);
    std::vector<trace> ranks = assemble(found);
    for (trace& each : ranks) {
      each.file = file;
      if (!each.rank) each.rank = rank_in_name(file.filename());
    }
    return ranks;
  } catch (const input_error& error) {
    throw input_error(printable(file.string()) + ": " + error.what());
  }
}

std::vector<fs::path> trace_files(const std::vector<std::string>& paths) {
  std::vector<fs::path> files;
  for (const std::string& path : paths) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (error) throw input_error(printable(path) + ": " + error.message());
    const auto named = fs::is_directory(status) ? files_in(path) : std::vector<fs::path>{path};
    files.insert(files.end(), named.begin(), named.end());
  }
  return files;
}

std::vector<trace> read_traces(const std::vector<std::string>& paths) {
  std::vector<trace> all;
  for (const fs::path& file : trace_files(paths)) {
    for (trace& each : read_trace(file)) all.push_back(std::move(each));
  }
  return all;
}

}  // namespace specinf
