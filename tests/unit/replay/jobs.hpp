#pragma once

// Small training jobs and fillers, written out by hand.

#include <algorithm>
#include <string>

#include "replay/scenario.hpp"
#include "replay/synthetic.hpp"

namespace specinf::replay::testing {

/// Appends to a trace whose kernels are each launched 10 µs ahead, unless said otherwise.
class trace_writer {
 public:
  trace_writer& compute(duration length, const std::string& name = "compute") {
    return add(length, name, event_kind::compute, 7);
  }
  trace_writer& communicate(duration length) {
    return add(length, "nccl", event_kind::communication, 8);
  }
  trace_writer& idle(duration length) {
    now_ += length;
    return *this;
  }
  /// From here on, the host launches so far ahead.
  trace_writer& lead(duration ahead) {
    lead_ = ahead;
    return *this;
  }
  /// The host waits for all that it has launched.
  trace_writer& synchronise() {
    made_.syncs.push_back({{made_.events.back().launch + 1us, now_}});
    return *this;
  }
  trace_writer& next_step() {
    made_.steps.push_back({{now_, now_}});
    return *this;
  }

  [[nodiscard]] duration now() const { return now_; }
  [[nodiscard]] const trace& made() const { return made_; }
  [[nodiscard]] device_event& last() { return made_.events.back(); }

 private:
  trace_writer& add(duration length, const std::string& name, event_kind kind, int stream) {
    auto known = std::find(made_.names.begin(), made_.names.end(), name);
    if (known == made_.names.end()) known = made_.names.insert(known, name);
    const duration earliest = made_.events.empty() ? now_ - lead_ : made_.events.back().launch;
    made_.events.push_back({.start = now_,
                            .length = length,
                            .launch = std::max(earliest, now_ - lead_),
                            .name = static_cast<std::uint32_t>(known - made_.names.begin()),
                            .stream = stream,
                            .step = static_cast<std::int32_t>(made_.steps.size()) - 1,
                            .kind = kind});
    now_ += length;
    return *this;
  }

  trace made_;
  duration now_{};
  duration lead_ = 10us;
};

/// Twenty kernels with names of their own, 4 ms in all.
inline trace_writer& add_layers(trace_writer& writer) {
  for (int i = 0; i < 20; ++i) writer.compute(200us, "layer " + std::to_string(i));
  return writer;
}

/// The trace once, with no jitter and no filler.
inline scenario as_recorded(const trace& recorded, model constants = {}) {
  constants.jitter = 0;
  return {.training = scripts_of({{recorded}}, constants.transfer_share, cutting::whole),
          .constants = constants};
}

inline filler_script filler_of(const std::string& parameters) {
  return filler_script_of(synthetic_filler("synthetic:uniform," + parameters));
}

}  // namespace specinf::replay::testing
