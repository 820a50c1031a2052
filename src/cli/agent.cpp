#include "agent/folder.hpp"
#include "agent/server.hpp"
#include "cli/command.hpp"

namespace specinf::cli {
namespace {

command describe() {
  return {.name = "agent",
          .details = "The node's agent. 'train' and 'offline' start it when it is needed.",
          .run = [](const std::vector<std::string>&) {
            run_agent(prepare_runtime_folder());
            return 0;
          }};
}

const registration registered{100, describe};

}  // namespace
}  // namespace specinf::cli
