#include "cli/registry.hpp"

#include <map>

namespace specinf::cli {
namespace {

std::multimap<int, command (*)()>& registry() {
  static std::multimap<int, command (*)()> entries;
  return entries;
}

}  // namespace

registration::registration(int position, command (*describe)()) noexcept {
  registry().emplace(position, describe);
}

std::vector<command> all_commands() {
  std::vector<command> commands;
  for (const auto& [position, describe] : registry()) commands.push_back(describe());
  return commands;
}

}  // namespace specinf::cli
