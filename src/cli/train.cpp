#include "launcher/train.hpp"

#include <memory>

#include "cli/tenant_options.hpp"

namespace specinf::cli {
namespace {

command describe() {
  const auto chosen = std::make_shared<train_options>();
  return {
      .name = "train",
      .summary = "Run a training command, and offer its bubbles to fillers",
      .details =
          "Example:\n"
          "  specinf train -- torchrun --nproc-per-node 8 train.py\n\n"
          "The command after -- replaces specinf, and runs even if specinf cannot work here.",
      .options = trainer_options(*chosen),
      .run = [chosen](const auto& program) { return run_train(*chosen, program); },
      .takes_program = true,
  };
}

const registration registered{10, describe};

}  // namespace
}  // namespace specinf::cli
