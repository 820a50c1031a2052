#pragma once

#include <filesystem>
#include <string_view>

namespace specinf {

inline constexpr std::string_view cuda_library_name = "libspecinf_cuda.so";
inline constexpr std::string_view cpu_library_name = "libspecinf_cpu.so";
inline constexpr std::string_view library_folder_name = "lib/specinf";
inline constexpr std::string_view reinstall_remedy =
    "install specinf again, and keep bin/specinf beside lib/specinf/";

/// Where specinf's files lie. A build tree has the same layout as an installation.
struct installation {
  std::filesystem::path prefix;

  /// The one to which the running program belongs.
  [[nodiscard]] static installation own();

  [[nodiscard]] std::filesystem::path libraries() const { return prefix / library_folder_name; }
  [[nodiscard]] std::filesystem::path cuda_library() const {
    return libraries() / cuda_library_name;
  }
  [[nodiscard]] std::filesystem::path cpu_library() const { return libraries() / cpu_library_name; }
  [[nodiscard]] std::filesystem::path python_hook() const {
    return libraries() / "site" / "sitecustomize.py";
  }
};

/// Throws unless the file can be read, and named in a search path.
void require_installed(const std::filesystem::path& file);

}  // namespace specinf
