// The commands that steer a running job: pause, resume and limit.

#include <fmt/format.h>

#include <memory>

#include "agent/client.hpp"
#include "agent/folder.hpp"
#include "agent/steering.hpp"
#include "cli/command.hpp"
#include "common/error.hpp"
#include "common/text.hpp"
#include "common/units.hpp"

namespace specinf::cli {
namespace {

using job_folder = std::shared_ptr<std::optional<std::filesystem::path>>;

option folder_option(const job_folder& target, bool required) {
  return {.name = "dir",
          .value = "DIR",
          .help = "The folder that was given to --record: acts on all of that job's nodes",
          .accept =
              [target](const std::string& text) {
                if (std::error_code error; !std::filesystem::is_directory(text, error)) {
                  throw input_error("'" + printable(text) +
                                    "' is no folder; name the one given to 'train --record'");
                }
                *target = text;
              },
          .required = required};
}

int set_paused(const std::optional<std::filesystem::path>& job, bool paused) {
  const std::filesystem::path folder = job ? *job : prepare_runtime_folder();
  const steering_files files{folder};
  files.set_paused(paused);
  if (!paused && files.read().paused) {
    throw input_error("filling stays paused, because the file 'limit' in " +
                      printable(folder.string()) + " holds no share; see 'specinf limit --help'");
  }
  if (!job) (void)fetch_status(folder);  // An agent that answers has given its orders.
  const std::string again = job ? " " + printable(shell_quoted(folder.string())) : "";
  fmt::print("Filling {} {}.\n", job ? "on the job's nodes" : "in " + printable(folder.string()),
             paused ? "is paused until 'specinf resume" + again + "'" : "goes on");
  return 0;
}

command describe_pause() {
  const auto job = std::make_shared<job_folder::element_type>();
  return {.name = "pause",
          .summary = "Stop all filling, on this node or in a whole job; training goes on",
          .details = "Fillers are held, and keep their memory. It lasts until 'specinf resume'.",
          .options = {folder_option(job, false)},
          .run = [job](const auto&) { return set_paused(*job, true); }};
}

command describe_resume() {
  const auto job = std::make_shared<job_folder::element_type>();
  return {.name = "resume",
          .summary = "Restart filling after 'pause'",
          .options = {folder_option(job, false)},
          .run = [job](const auto&) { return set_paused(*job, false); }};
}

int set_limit(const std::filesystem::path& job, std::optional<double> limit) {
  steering_files{job}.set_limit(limit);
  fmt::print("The job's slowdown limit is {}.\n",
             limit ? fmt::format("{:g}%", 100 * *limit) : "its own --max-slowdown");
  return 0;
}

command describe_limit() {
  const auto job = std::make_shared<job_folder::element_type>();
  const auto limit = std::make_shared<std::optional<double>>();
  return {.name = "limit",
          .summary = "Change a running job's slowdown limit on all its nodes",
          .details = "Example:\n  specinf limit /shared/run7 0.5%",
          .options = {folder_option(job, true),
                      {.name = "share",
                       .value = "SHARE",
                       .help = "The new limit, or 'reset' for the job's own --max-slowdown",
                       .accept =
                           [limit](const std::string& text) {
                             if (text != "reset") *limit = parse_share(text);
                           },
                       .required = true}},
          .run = [job, limit](const auto&) { return set_limit(job->value_or(""), *limit); }};
}

const registration pause_registered{34, describe_pause};
const registration resume_registered{35, describe_resume};
const registration limit_registered{36, describe_limit};

}  // namespace
}  // namespace specinf::cli
