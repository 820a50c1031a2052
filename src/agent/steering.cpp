#include "agent/steering.hpp"

#include <fcntl.h>

#include <array>
#include <charconv>
#include <system_error>

#include "agent/folder.hpp"
#include "board/descriptor.hpp"
#include "board/folder_names.hpp"
#include "common/error.hpp"
#include "common/files.hpp"
#include "common/text.hpp"
#include "common/units.hpp"

namespace specinf {
namespace {

[[noreturn]] void fail(const std::string& path) {
  throw std::system_error(errno, std::generic_category(), "cannot change " + printable(path));
}

void remove_file(const std::string& path) {
  if (::unlink(path.c_str()) != 0 && errno != ENOENT) fail(path);
}

std::optional<double> share_in(const descriptor& file) {
  std::array<char, 64> bytes{};
  const ssize_t size = ::read(file.get(), bytes.data(), bytes.size());
  if (size <= 0 || size == std::ssize(bytes)) return std::nullopt;
  std::string_view text{bytes.data(), static_cast<std::size_t>(size)};
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  try {
    return parse_share(text.substr(0, text.find_last_not_of(" \t\r\n") + 1));
  } catch (const input_error&) {
    return std::nullopt;
  }
}

}  // namespace

steering_files::steering_files(const std::filesystem::path& folder)
    : paused_(folder / "paused"), limit_(folder / "limit") {}

steering_files::steering_files(const std::filesystem::path& folder, std::uint64_t job)
    : paused_(folder / (std::to_string(job) + folder_names::paused_suffix)),
      limit_(folder / (std::to_string(job) + folder_names::limit_suffix)) {}

steering steering_files::read() const {
  const auto is_absent = [] { return errno == ENOENT || errno == ENOTDIR; };
  steering found{.paused = ::access(paused_.c_str(), F_OK) == 0 || !is_absent()};
  const descriptor file{::open(limit_.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)};
  if (!file && is_absent()) return found;
  found.limit = share_in(file);
  found.paused = found.paused || !found.limit;
  return found;
}

void steering_files::set_paused(bool paused) const {
  if (!paused) {
    remove_file(paused_);
  } else if (::access(paused_.c_str(), F_OK) != 0) {
    const descriptor made{open_in_folder(paused_)};
  }
}

void steering_files::set_limit(std::optional<double> limit) const {
  if (!limit) {
    remove_file(limit_);
    return;
  }
  std::array<char, 32> digits{};
  const char* const end =
      std::to_chars(digits.begin(), digits.end(), *limit * 100, std::chars_format::fixed, 6).ptr;
  replace_file(limit_, std::string{digits.cbegin(), end} + "%\n", readers::everyone);
}

}  // namespace specinf
