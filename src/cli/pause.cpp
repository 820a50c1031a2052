#include <fmt/format.h>

#include "agent/client.hpp"
#include "agent/folder.hpp"
#include "agent/steering.hpp"
#include "cli/command.hpp"
#include "common/text.hpp"

namespace specinf::cli {
namespace {

int set_paused(bool paused) {
  const std::filesystem::path folder = prepare_runtime_folder();
  steering_files{folder}.set_paused(paused);
  (void)fetch_status(folder);  // An agent that answers has given its fillers their orders.
  fmt::print("Filling in {} {}.\n", printable(folder.string()),
             paused ? "is paused until 'specinf resume'" : "goes on");
  return 0;
}

command describe_pause() {
  return {.name = "pause",
          .summary = "Stop all filling; training goes on",
          .details = "Fillers are held, and keep their memory. It lasts until 'specinf resume'.",
          .run = [](const auto&) { return set_paused(true); }};
}

command describe_resume() {
  return {.name = "resume", .summary = "Restart filling after 'pause'", .run = [](const auto&) {
            return set_paused(false);
          }};
}

const registration pause_registered{34, describe_pause};
const registration resume_registered{35, describe_resume};

}  // namespace
}  // namespace specinf::cli
