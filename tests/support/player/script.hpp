#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trace/trace.hpp"

namespace specinf::player {

struct function {
  std::string name;
  bool communicates = false;
};

struct kernel {
  std::size_t function = 0;  ///< Index into `script::functions`.
  duration length{};
  unsigned blocks = 1;
  unsigned threads = 1;
};

struct launch {
  std::vector<kernel> kernels;  ///< Several are one graph.
  std::size_t stream = 0;
  /// When the host makes the call, from the start of the step.
  duration host_time{};
  /// A launch on another stream to wait for. A later one means that of the previous round.
  std::optional<std::size_t> after;
  bool awaited = false;
  /// When this launch has ended, the host takes the step to be done.
  bool ends_step = false;
};

struct step {
  std::size_t first = 0;  ///< Its launches are `[first, last)`.
  std::size_t last = 0;
  duration length{};
};

/// One round of whole steps, which can be played in a loop.
struct script {
  std::vector<function> functions;
  std::vector<launch> launches;
  std::vector<step> steps;
  std::size_t streams = 0;
  /// How many steps may be unfinished when the host begins another.
  std::size_t lead = 0;
};

enum class host_pace {
  /// A gap that the device does not explain is the host's: it launches that late.
  recorded,
  /// The host stays a whole step ahead, so every gap is a wait for a communication kernel.
  ahead,
};

/// A script that reproduces the kernels' times in `recorded`, each multiplied by `slow`.
[[nodiscard]] script script_of(const trace& recorded, host_pace pace, double slow);

}  // namespace specinf::player
