#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "board/device_id.hpp"

namespace specinf {

inline constexpr std::string_view claim_suffix = ".claim";

/// A training command's hold on its devices. It lasts as long as a lock on its file.
struct claim {
  std::uint64_t job = 0;
  int pid = 0;
  std::string command;
  std::vector<device_id> devices;
};

/// A random id for a claim or a filler job.
[[nodiscard]] std::uint64_t new_job_id();

/// Returns the descriptor that holds the lock. It is above 2 and stays open across `exec`. Throws.
[[nodiscard]] int make_claim(const std::filesystem::path& folder, const claim& wanted);

/// The claims that are held now. Removes the files of the others.
[[nodiscard]] std::vector<claim> live_claims(const std::filesystem::path& folder);

}  // namespace specinf
