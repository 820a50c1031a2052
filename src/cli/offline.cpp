#include "launcher/offline.hpp"

#include <memory>

#include "cli/tenant_options.hpp"

namespace specinf::cli {
namespace {

command describe() {
  const auto chosen = std::make_shared<offline_options>();
  return {
      .name = "offline",
      .summary = "Run an inference command in the bubbles of training",
      .details =
          "Example:\n"
          "  specinf offline --per-device -- python infer.py --shard {index} --of {count}\n\n"
          "The command after -- starts once a trainer has attached, and runs freely after the\n"
          "training has ended.",
      .options =
          {
              device_option(chosen->device),
              flag("--per-device",
                   "Start a copy on each trainer's device; fills in {index}, {count}",
                   chosen->per_device),
              flag("--gate-only", "Keep the ordinary CPU priority: only the gate protects training",
                   chosen->gate_only),
              flag("--standalone", "Start at once, and run freely until training starts",
                   chosen->standalone),
              unavailable("--memory", "SIZE", "limit the memory in the inference program itself"),
              unavailable("--restart", "", "run 'specinf offline' in a loop, or as a service"),
          },
      .run = [chosen](const auto& program) -> int { run_offline(*chosen, program); },
      .takes_program = true,
  };
}

const registration registered{20, describe};

}  // namespace
}  // namespace specinf::cli
