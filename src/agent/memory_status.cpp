#include "agent/memory_status.hpp"

namespace specinf {

using json = nlohmann::ordered_json;

json describe_memory(std::span<const holding> all) {
  if (all.empty()) return nullptr;
  const memory_use use{all};
  return {{"total_bytes", use.device_size},
          {"trainer_bytes", use.trainers},
          {"trainer_peak_bytes", use.has_trainer ? json(use.trainers_peak) : json()},
          {"peak_known", use.has_trainer && !use.growing},
          {"filler_bytes", use.fillers},
          {"room_bytes", less(use.room(true), use.fillers)}};
}

json memory_of(const hello_message& tenant, std::span<const holding> all) {
  for (const holding& each : all) {
    if (each.job == tenant.job && each.pid == tenant.pid) return each.used;
  }
  return nullptr;
}

}  // namespace specinf
