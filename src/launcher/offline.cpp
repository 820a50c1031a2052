#include "launcher/offline.hpp"

#include <unistd.h>

#include <csignal>
#include <stdexcept>

#include "agent/claims.hpp"
#include "agent/folder.hpp"
#include "board/system.hpp"
#include "common/text.hpp"
#include "launcher/devices.hpp"
#include "launcher/process.hpp"
#include "launcher/supervisor.hpp"

namespace specinf {
namespace {

std::vector<device_id> visible_devices(device_kind kind) {
  if (kind == device_kind::cpu) return {device_id::allowed_cores()};
  const gpu_survey found = survey_gpus();
  if (found.gpus.empty()) {
    throw std::runtime_error("no GPU to fill: " + found.fault +
                             "; see 'specinf doctor', or use --device cpu");
  }
  return found.gpus;
}

/// Inside a training command we inherit its claim, which would then last as long as the filler.
void drop_inherited_claims(const std::filesystem::path& folder) {
  for (const int number : numbered_entries("/proc/self/fd")) {
    std::error_code ignored;
    const std::filesystem::path file =
        std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(number), ignored);
    if (file.extension() == claim_suffix &&
        std::filesystem::equivalent(file.parent_path(), folder, ignored)) {
      close(number);
    }
  }
}

/// A container's first process is not ended by a signal unless it has a handler.
void end_on_request_if_first_process() {
  if (getpid() != 1) return;
  for (const int number : {SIGINT, SIGTERM}) {
    std::signal(number, [](int received) { _exit(128 + received); });
  }
}

/// Returns the trainers' devices.
std::vector<device_id> wait_for_trainers(agent_contact& agent, placement& layout) {
  std::string told;
  for (;; sleep_for(report_period)) {
    const std::optional<job_answer> answer = agent.report();
    if (!answer) continue;
    const std::optional<std::string> awaited = layout.awaited(*answer, clock_now());
    if (!awaited) {
      if (!told.empty())
        say("training runs on " + names_of(answer->trainer_devices) + "; starting");
      return answer->trainer_devices;
    }
    if (*awaited != told) say("waiting for " + *awaited);
    told = *awaited;
  }
}

filler_priority priority_for(const offline_options& options, device_kind kind) {
  if (options.gate_only) return filler_priority::ordinary;
  return kind == device_kind::cpu ? filler_priority::idle : filler_priority::low;
}

}  // namespace

void run_offline(const offline_options& options, const std::vector<std::string>& command) {
  reserve_standard_streams();
  end_on_request_if_first_process();
  require_own_proc();
  // A typing error should not have to wait for a trainer.
  if (!options.per_device || command.front().find('{') == std::string::npos) {
    if (const std::optional<int> status = refusal_of(command.front())) _exit(*status);
  }
  const device_kind kind = options.device.value_or(automatic_device_kind());
  const tenancy where{installation::own(), prepare_runtime_folder(), kind, new_job_id()};
  apply_changes(without_specinf());
  const environment_changes as_filler = filler_environment(where, options.standalone);
  drop_inherited_claims(where.folder);

  const std::vector<device_id> visible = visible_devices(kind);
  agent_contact agent{where.folder, {*where.job, shell_line(command), visible}};
  placement layout{visible, options.per_device};
  std::vector<filler_copy> copies = layout.copies(
      command, options.standalone ? std::vector<device_id>{} : wait_for_trainers(agent, layout));
  for (filler_copy& copy : copies) copy.environment.insert(as_filler.begin(), as_filler.end());
  end_like(supervisor{agent, layout, kind}.run(copies, priority_for(options, kind)));
}

}  // namespace specinf
