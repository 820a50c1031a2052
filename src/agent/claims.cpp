#include "agent/claims.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <random>
#include <sstream>
#include <system_error>

#include "agent/folder.hpp"
#include "board/descriptor.hpp"
#include "common/text.hpp"

namespace specinf {
namespace {

constexpr std::string_view format_name = "specinf-claim-1";
constexpr std::size_t longest_command = 400;
constexpr std::size_t largest_file = 16384;
/// Shells give the numbers below this to their scripts' own redirections.
constexpr int least_descriptor = 100;

claim read_claim(int file) {
  std::string text(largest_file, '\0');
  text.resize(std::max<ssize_t>(::pread(file, text.data(), text.size(), 0), 0));
  std::istringstream lines{text};
  claim found;
  std::string word;
  bool whole = lines >> word >> found.job >> found.pid && word == format_name && lines.ignore() &&
               std::getline(lines, found.command);
  while (whole && lines >> word) {
    const std::optional<device_id> device = device_id::named(word);
    whole = device.has_value();
    if (whole) found.devices.push_back(*device);
  }
  if (whole) return found;
  // Someone is training, and nobody knows where.
  return {.command = "(an unreadable claim)",
          .devices = {device_id::any_gpu(), *device_id::named("cpu:0-1023")}};
}

}  // namespace

std::uint64_t new_job_id() {
  std::random_device source;
  // Below 2^53, so that it survives any JSON reader.
  return std::uniform_int_distribution<std::uint64_t>{1, (1ULL << 53) - 1}(source);
}

int make_claim(const std::filesystem::path& folder, const claim& wanted) {
  std::ostringstream lines;
  lines << format_name << ' ' << wanted.job << ' ' << wanted.pid << '\n'
        << (wanted.command.empty() ? "-" : printable(wanted.command.substr(0, longest_command)))
        << '\n';
  for (const device_id& device : wanted.devices) lines << device.name() << '\n';
  const std::string text = lines.str();

  // It gets its name only when locked, or the agent would clear it away as stale.
  const std::filesystem::path draft = folder / std::to_string(wanted.job);
  descriptor file{open_in_folder(draft)};
  if (::flock(file.get(), LOCK_EX | LOCK_NB) != 0 ||
      ::write(file.get(), text.data(), text.size()) != static_cast<ssize_t>(text.size()) ||
      ::rename(draft.c_str(), (draft.string() + std::string{claim_suffix}).c_str()) != 0) {
    const int error = errno;
    ::unlink(draft.c_str());
    throw std::system_error(error, std::generic_category(),
                            "cannot write a claim in " + printable(folder.string()));
  }
  if (const int high = ::fcntl(file.get(), F_DUPFD, least_descriptor); high >= 0) return high;
  ::fcntl(file.get(), F_SETFD, 0);
  return file.release();
}

std::vector<claim> live_claims(const std::filesystem::path& folder) {
  std::vector<claim> claims;
  std::error_code error;
  for (std::filesystem::directory_iterator entry{folder, error}, end; !error && entry != end;
       entry.increment(error)) {
    const std::filesystem::path& path = entry->path();
    if (path.extension() != claim_suffix) continue;
    const descriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)};
    if (file && ::flock(file.get(), LOCK_SH | LOCK_NB) == 0) {
      ::unlink(path.c_str());
    } else if (file || errno != ENOENT) {
      claims.push_back(read_claim(file.get()));
    }
  }
  return claims;
}

}  // namespace specinf
