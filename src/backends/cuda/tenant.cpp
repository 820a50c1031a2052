#include "backends/cuda/tenant.hpp"

#include <cstdio>

#include "backends/cuda/driver.hpp"

namespace specinf::cuda {

void tenant::give_up(const fault& why) noexcept {
  // The driver may shut down ahead of the program's last calls, which is no news.
  if (why.code == result::deinitialized || given_up_.exchange(true)) return;
  if (ok(why.code)) return announce_giving_up(why.what);
  const char* name = nullptr;
  if (!ok(driver.cuGetErrorName(why.code, &name)) || name == nullptr) name = "unnamed";
  std::array<char, 256> text{};
  std::snprintf(text.data(), text.size(), "%.*s (error %d, %s)", static_cast<int>(why.what.size()),
                why.what.data(), static_cast<int>(why.code), name);
  announce_giving_up(text.data());
}

}  // namespace specinf::cuda
