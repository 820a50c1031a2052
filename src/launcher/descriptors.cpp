#include "launcher/descriptors.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <system_error>

namespace specinf {
namespace {

std::vector<int> open_descriptors() { return numbered_entries("/proc/self/fd"); }

}  // namespace

pipe_ends::pipe_ends() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
  }
  reader = descriptor{ends[0]};
  writer = descriptor{ends[1]};
}

std::optional<std::string> text_of_file(const std::filesystem::path& file) {
  const descriptor source{open(file.c_str(), O_RDONLY | O_CLOEXEC)};
  std::string text;
  std::array<char, 4096> block{};
  ssize_t count = 0;
  while ((count = read(source.get(), block.data(), block.size())) > 0) {
    text.append(block.data(), count);
  }
  return count == 0 ? std::optional{text} : std::nullopt;
}

std::vector<int> numbered_entries(const char* folder) {
  std::vector<int> numbers;
  if (DIR* const listing = opendir(folder)) {
    while (const dirent* entry = readdir(listing)) {
      if (std::isdigit(entry->d_name[0]) != 0) {
        numbers.push_back(static_cast<int>(std::strtol(entry->d_name, nullptr, 10)));
      }
    }
    closedir(listing);
  }
  return numbers;
}

void reserve_standard_streams() {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR | O_CLOEXEC);
  }
}

std::vector<int> inherited_descriptors() {
  std::vector<int> numbers = open_descriptors();
  std::erase_if(numbers, [](int number) { return fcntl(number, F_GETFD) != 0; });
  return numbers;
}

void release_inherited_descriptors() {
  for (const int number : inherited_descriptors()) {
    if (number != STDERR_FILENO) close(number);
  }
  reserve_standard_streams();
}

void close_all_but(int kept) { close_all_but(std::vector{kept}); }

void close_all_but(const std::vector<int>& kept) {
  for (const int number : open_descriptors()) {
    if (std::ranges::count(kept, number) == 0) close(number);
  }
}

}  // namespace specinf
