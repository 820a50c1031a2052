#pragma once

#include <filesystem>

namespace specinf {

/// Serves the folder until its last claim, job and tenant have gone. Returns at once if another
/// agent serves it.
void run_agent(const std::filesystem::path& folder);

}  // namespace specinf
