#include "launcher/attach_watch.hpp"

#include <algorithm>
#include <utility>

#include "board/system.hpp"
#include "common/text.hpp"
#include "launcher/installation.hpp"

namespace specinf {
namespace {

constexpr int looks_between_checks = 10;

duration cpu_with_children(const process_info& process) {
  return process.cpu + process.childrens_cpu;
}

duration cpu_of(const std::vector<process_info>& tree) {
  duration total{};
  for (const process_info& each : tree) total += cpu_with_children(each);
  return total;
}

/// The process to blame for a tree that has used up its allowance.
const process_info* busiest_of_overdue(const std::vector<process_info>& tree) {
  if (cpu_of(tree) < attach_watch::tree_allowance) return nullptr;
  return &*std::ranges::max_element(tree, {}, cpu_with_children);
}

}  // namespace

bool attach_watch::strays(const process_info& process, record& about) const {
  const bool on_cpu = kind_ == device_kind::cpu;
  if (on_cpu && process.cpu < process_allowance) return false;
  if (about.rest > 0) {
    --about.rest;
    return false;
  }
  const std::string maps = maps_of_(process.pid);
  const auto shows = [&maps](std::string_view name) { return maps.find(name) != maps.npos; };
  const bool covered = shows(on_cpu ? mapping_name : cuda_library_name);
  if (covered) about.rest = looks_between_checks;
  const bool computes = on_cpu ? !maps.empty() : shows("/libcuda.so");
  about.strikes = computes && !covered ? about.strikes + 1 : 0;
  // A tool that only asks the driver a question is gone by the second look.
  return about.strikes >= (on_cpu ? 1 : 2);
}

attach_watch::findings attach_watch::look(const std::vector<process_info>& tree,
                                          bool ever_attached) {
  findings found;
  std::map<int, record> living;
  const process_info* const overdue = ever_attached ? nullptr : busiest_of_overdue(tree);
  const duration used = cpu_of(tree);
  found.at_rest = std::exchange(used_, used) == used;
  for (const process_info& process : tree) {
    if (process.state == 'Z') continue;
    record& about = living[process.pid] = records_[process.pid];
    const std::string who =
        "process " + std::to_string(process.pid) + " (" + printable(process.name) + ")";
    if (strays(process, about) || &process == overdue) {
      found.unattached.push_back(process.pid);
      if (about.named || warnings_ == most_warnings) continue;
      about.named = true;
      ++warnings_;
      found.news.push_back("WARNING: the filler's " + who +
                           " computes without attaching: it is NOT held to the bubbles, and may "
                           "slow training. " +
                           remedy());
    } else if (about.named && about.rest > 0 && overdue == nullptr) {
      about.named = false;
      found.news.push_back("the filler's " + who + " was only slow to start, and is covered now");
    }
  }
  records_ = std::move(living);
  return found;
}

std::string attach_watch::never_attached_warning() const {
  return "WARNING: the filler ended without ever attaching: whatever it computed was NOT held to "
         "the bubbles. " +
         remedy();
}

std::string attach_watch::remedy() const {
  return kind_ == device_kind::cpu
             ? "On the CPU, a filler must use PyTorch, in a Python started without -I, -E or -S "
               "that keeps PYTHONPATH and LD_PRELOAD."
             : "With CUDA, a filler must use the GPU from a dynamically linked program that keeps "
               "LD_PRELOAD and the SPECINF_ variables.";
}

}  // namespace specinf
