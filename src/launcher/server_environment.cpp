#include "launcher/server_environment.hpp"

#include <cstdlib>

namespace specinf {

environment_changes patience_for_servers() {
  // 23 days. They are passed on in milliseconds, which must fit in 31 bits.
  constexpr const char* seconds = "2000000";
  environment_changes changes;
  for (const char* name : {"VLLM_ENGINE_READY_TIMEOUT_S", "VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS"}) {
    if (std::getenv(name) == nullptr) changes[name] = seconds;
  }
  return changes;
}

}  // namespace specinf
