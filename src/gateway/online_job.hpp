#pragma once

#include <string>
#include <vector>

#include "gateway/settings.hpp"
#include "launcher/filler_options.hpp"

namespace specinf::gateway {

/// Runs the server's copies as a filler job on this thread, and the gateway on another. Returns a
/// `waitpid` status. The conditions of `filler_job` hold.
[[nodiscard]] int run_online_job(online_settings chosen, filler_options options,
                                 const std::vector<std::string>& command);

}  // namespace specinf::gateway
