#include "batch/shard.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "common/error.hpp"
#include "common/text.hpp"
#include "common/units.hpp"
#include "core/hash.hpp"

namespace specinf::batch {
namespace {

struct node_variables {
  const char* index;
  const char* count;  ///< Kubernetes has none.
};

/// The innermost launcher first. Slurm's count is that of a step: a job's script has one for the
/// whole job, but runs on the first node only.
constexpr std::array<node_variables, 3> launchers{{{"GROUP_RANK", "GROUP_WORLD_SIZE"},
                                                   {"SLURM_NODEID", "SLURM_STEP_NUM_NODES"},
                                                   {"JOB_COMPLETION_INDEX", nullptr}}};

bool is_present(const node_variables& names) {
  return std::getenv(names.index) != nullptr &&
         (names.count == nullptr || std::getenv(names.count) != nullptr);
}

int number_in(const char* variable, int least) {
  try {
    return static_cast<int>(parse_integer(std::getenv(variable), least, shard::most));
  } catch (const input_error& error) {
    throw input_error(fmt::format("{}: {}; or give --shard and --shards", variable, error.what()));
  }
}

}  // namespace

bool shard::holds(const std::optional<std::string>& custom_id) const {
  const std::uint64_t place = custom_id ? mixed(mixed(hash_of(*custom_id), 0), 0) % places : 0;
  return begin() <= place && place < end();
}

shard choose_shard(std::optional<int> index, std::optional<int> count) {
  if (count == 1 && !index) return {};
  const auto launcher = std::ranges::find_if(launchers, is_present);
  const bool by_launcher = launcher != launchers.end() && !index;
  if (by_launcher) index = number_in(launcher->index, 0);
  if (by_launcher && !count && launcher->count != nullptr) count = number_in(launcher->count, 1);
  if (!index && !count) return {};
  if (!index) throw input_error("--shards needs --shard: no launcher's variables name this node");
  const std::string origin = by_launcher ? launcher->index : "--shard";
  if (!count) throw input_error(origin + " names a shard; say with --shards how many there are");
  if (*index >= *count) {
    throw input_error(fmt::format("{} is {}, but {} shards count from 0 to {}", origin, *index,
                                  *count, *count - 1));
  }
  if (by_launcher && *count > 1) {
    say(fmt::format("taking shard {} of {}, by {}; --shards 1 takes the whole file", *index, *count,
                    origin));
  }
  return {*index, *count};
}

}  // namespace specinf::batch
