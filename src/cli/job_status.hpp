#pragma once

#include <nlohmann/json_fwd.hpp>

namespace specinf::cli {

/// Prints what a job in the status document says of its own work, if anything.
void print_job_account(const nlohmann::json& job);

}  // namespace specinf::cli
