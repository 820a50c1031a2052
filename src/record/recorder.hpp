#pragma once

#include <filesystem>

#include "launcher/companion.hpp"

namespace specinf::record {

/// Starts a process that records the claim for as long as it lasts, and passes on what operators
/// put in the folder. Only that process touches the folder, so a slow disk holds up nothing else.
/// Says so if its first write fails within a moment. The caller must have one thread.
void start_recorder(const own_claim& served, const std::filesystem::path& folder);

}  // namespace specinf::record
