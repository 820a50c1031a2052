#include "launcher/train.hpp"

#include <unistd.h>

#include "agent/claims.hpp"
#include "agent/client.hpp"
#include "agent/folder.hpp"
#include "board/system.hpp"
#include "common/text.hpp"
#include "launcher/descriptors.hpp"
#include "launcher/devices.hpp"
#include "launcher/process.hpp"

namespace specinf {
namespace {

std::vector<device_id> devices_to_claim(device_kind kind) {
  if (kind == device_kind::cpu) return {device_id::allowed_cores()};
  const std::vector<device_id> gpus = survey_gpus().gpus;
  return gpus.empty() ? std::vector{device_id::any_gpu()} : gpus;
}

/// The order limits the harm of a failure: the claim alone keeps fillers away, and with the
/// variables the trainer attaches to an agent that a filler starts later.
own_claim prepare(const train_options& options, const std::vector<std::string>& command,
                  environment_changes& changes) {
  const device_kind kind = options.device.value_or(automatic_device_kind());
  const tenancy where{installation::own(), prepare_runtime_folder(), kind, new_job_id()};
  const int held =
      make_claim(where.folder, {*where.job, getpid(), shell_line(command), devices_to_claim(kind)});
  changes = trainer_environment(where, options);
  ensure_agent(where.folder, held);
  return {where.folder, *where.job, shell_line(command), held};
}

}  // namespace

int run_train(const train_options& options, const std::vector<std::string>& command,
              const std::function<void(const own_claim&)>& start_companions) {
  reserve_standard_streams();
  apply_changes(without_specinf());
  environment_changes changes;
  try {
    start_companions(prepare(options, command, changes));
  } catch (const std::exception& error) {
    warn({error.what(), ". Training goes on, and its bubbles are not filled"});
  }
  apply_changes(changes);
  return exec_command(command);
}

}  // namespace specinf
