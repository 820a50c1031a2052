#pragma once

#include <filesystem>
#include <string_view>

namespace specinf {

enum class readers : bool { by_umask, everyone };

/// Readers, also on other nodes and after a crash, see all of the old text or all of the new.
/// Throws, leaving the old.
void replace_file(const std::filesystem::path& path, std::string_view text,
                  readers who = readers::by_umask);

}  // namespace specinf
