#include "replay/online.hpp"

#include <algorithm>
#include <cmath>

namespace specinf::replay {

std::optional<nanos> service::percentile(double share) const {
  if (latencies.empty()) return std::nullopt;
  const double place = std::ceil(share * static_cast<double>(latencies.size()) - 1e-9);
  return latencies[std::max<std::size_t>(static_cast<std::size_t>(place), 1) - 1];
}

double service::local_share() const {
  return requests > 0 ? static_cast<double>(local) / static_cast<double>(requests) : 0;
}

std::optional<double> service::in_time_share() const {
  if (local == 0) return std::nullopt;
  return static_cast<double>(local_in_time) / static_cast<double>(local);
}

}  // namespace specinf::replay
