#include <algorithm>

#include "replay/gate.hpp"

namespace specinf::replay {
namespace {

/// The trainer's loss from now until the fillers have left the device, or more than `enough`.
nanos loss_to_come(device gpu, nanos enough) {
  const nanos before = gpu.lost();
  while (!gpu.settled() && gpu.lost() - before <= enough) {
    if (gpu.at_meeting()) {
      gpu.leave_meeting({});
    } else {
      gpu.advance(forever);
    }
  }
  return gpu.lost() - before;
}

/// Knows when every bubble starts and ends and how long every kernel takes, and is never late. It
/// starts kernels only in bubbles, and tries each launch on a copy of the device to learn its cost.
class clairvoyant_gate final : public gate {
 public:
  explicit clairvoyant_gate(const gate_site& site)
      : job_(site.job), rule_(site.rule), duty_(job_.filler ? job_.filler->duty() : 1) {
    const training_script& script = job_.script_for(site.rank);
    for (std::uint64_t i = 0; i < job_.steps; ++i) {
      script_end_ += script.drawn(job_.constants.seed, site.first_step + i).length;
    }
  }

  answer ask(std::size_t filler, const filler_launch& launch, const device& gpu) override {
    if (is_free(launch, gpu) || is_worthwhile(filler, launch, gpu)) return {};
    // A trainer that is being held up reaches its next phase later than it seems to.
    const nanos soonest = gpu.settled() ? nanos{1} : nanos{10us};
    return {false, gpu.now() + std::max(gpu.phase_left(), soonest)};
  }

 private:
  [[nodiscard]] double limit() const { return job_.max_slowdown * rule_.budget_share; }
  [[nodiscard]] bool takes_turns() const { return job_.constants.mode == sharing::timeslice; }

  [[nodiscard]] static nanos bubble_left(const device& gpu) {
    return gpu.phase_left() + gpu.current_phase().until_compute * gpu.stretch();
  }

  /// The common case, which needs no trial.
  [[nodiscard]] bool is_free(const filler_launch& launch, const device& gpu) const {
    const nanos queued = gpu.total_backlog() + launch.work;
    if (gpu.settled() && (takes_turns() || rule_.shortest_bubble > 0ns)) return false;
    if (!takes_turns()) return gpu.demand() <= phase_kind::wait && queued <= gpu.phase_left();
    return job_.instances == 1 && gpu.demand() < phase_kind::wait &&
           queued + 2 * job_.constants.switch_cost <= gpu.phase_left();
  }

  /// What the filler gains, in time alone, by getting onto the device in this bubble.
  [[nodiscard]] nanos worth_of_entering(const device& gpu, double price) const {
    const phase& now = gpu.current_phase();
    const bool waits = gpu.demand() == phase_kind::wait;
    nanos worth{};
    if (gpu.demand() <= phase_kind::wait) {
      const double turn = std::min(1.0, 0.5 / duty_);
      worth = gpu.phase_left() * (waits ? turn : 1) - job_.constants.switch_cost +
              (now.free_ahead + now.wait_ahead * turn) * gpu.stretch();
    }
    // A host-bound filler's launches pile up while it waits for its turn, and take little time.
    if (price * duty_ <= 1) {
      worth =
          std::max(worth, std::min<nanos>(bubble_left(gpu), job_.constants.slice) * (1 - duty_));
    }
    return worth;
  }

  [[nodiscard]] bool is_worthwhile(std::size_t filler, const filler_launch& launch,
                                   const device& gpu) {
    if (gpu.demand() == phase_kind::compute || gpu.total_backlog() >= bubble_left(gpu))
      return false;
    if (gpu.settled() && gpu.at().position + instant >= long_bubble_end_) {
      if (bubble_left(gpu) < rule_.shortest_bubble) return false;
      long_bubble_end_ = gpu.at().position + bubble_left(gpu) / gpu.stretch();
    }
    const nanos undelayed = gpu.now() - gpu.delay();
    const double price = gpu.delay() < undelayed * limit() ? rule_.low_price : rule_.high_price;
    nanos worth = launch.work / duty_;
    if (takes_turns() && gpu.total_backlog() == 0ns &&
        (gpu.settled() || gpu.demand() >= phase_kind::wait)) {
      worth = std::max(worth, worth_of_entering(gpu, price));
    }

    const nanos owed = loss_to_come(gpu, forever);
    nanos allowed = worth / price;
    if (rule_.capped) {
      // Jitter may yet shorten the rest of the run.
      const nanos rest = (script_end_ - gpu.at().position) * (1 - 3 * job_.constants.jitter);
      const nanos left = (undelayed + rest) * limit() - gpu.delay() - owed;
      allowed = std::min(allowed, std::max(left - instant, nanos{}));
    }
    device trial = gpu;
    trial.submit(filler, launch.work);
    const nanos bearable = owed + allowed + instant;
    return loss_to_come(trial, bearable) <= bearable;
  }

  const scenario& job_;
  const plan& rule_;
  double duty_;
  nanos script_end_{};
  nanos long_bubble_end_{};
};

}  // namespace

std::unique_ptr<gate> make_clairvoyant_gate(const gate_site& site) {
  return std::make_unique<clairvoyant_gate>(site);
}

}  // namespace specinf::replay
