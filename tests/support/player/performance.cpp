#include "support/player/performance.hpp"

#include <cuda.h>
#include <sys/prctl.h>

#include <stdexcept>
#include <thread>

#include "support/player/ptx.hpp"

namespace specinf::player {
namespace {

/// A launch call that takes longer was held, and the host's later gaps move with it.
constexpr duration longest_free_call = 200us;

time_point now() { return std::chrono::steady_clock::now(); }

void check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  const char* name = "an unknown error";
  cuGetErrorName(result, &name);
  throw std::runtime_error(std::string{call} + " failed with " + (name != nullptr ? name : "?"));
}

#define CHECK(call, ...) check(call(__VA_ARGS__), #call)

/// The script's objects on the device. They last until the process ends.
class stage {
 public:
  explicit stage(const script& played) : script_{played} {
    CUdevice device = 0;
    CUcontext context = nullptr;
    CUmodule code = nullptr;
    CHECK(cuInit, 0);
    CHECK(cuDeviceGet, &device, 0);
    CHECK(cuDevicePrimaryCtxRetain, &context, device);
    CHECK(cuCtxSetCurrent, context);
    CHECK(cuModuleLoadData, &code, ptx_of(played.functions).c_str());
    for (const function& each : played.functions) {
      const std::string name = entry_name(each, functions_.size());
      CHECK(cuModuleGetFunction, &functions_.emplace_back(), code, name.c_str());
    }
    while (streams_.size() < played.streams) {
      CHECK(cuStreamCreate, &streams_.emplace_back(), CU_STREAM_NON_BLOCKING);
    }
    for (const launch& each : played.launches) {
      events_.push_back(each.awaited ? new_event() : nullptr);
      graphs_.push_back(each.kernels.size() > 1 ? graph_of(each) : nullptr);
    }
    while (step_events_.size() <= played.lead) step_events_.push_back(new_event());
  }

  void enqueue(std::size_t position, std::size_t step_number) {
    const launch& next = script_.launches[position];
    CUstream stream = streams_[next.stream];
    if (next.after) CHECK(cuStreamWaitEvent, stream, events_[*next.after], 0);
    if (graphs_[position] != nullptr) {
      CHECK(cuGraphLaunch, graphs_[position], stream);
    } else {
      launch_kernel(next.kernels.front(), stream);
    }
    if (next.awaited) CHECK(cuEventRecord, events_[position], stream);
    if (next.ends_step) CHECK(cuEventRecord, event_of(step_number), stream);
  }

  void wait_for(std::size_t step_number) { CHECK(cuEventSynchronize, event_of(step_number)); }

 private:
  static CUevent new_event() {
    CUevent event = nullptr;
    CHECK(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    return event;
  }

  CUevent event_of(std::size_t step_number) {
    return step_events_[step_number % step_events_.size()];
  }

  void launch_kernel(const kernel& next, CUstream stream) {
    duration::rep nanoseconds = next.length.count();
    void* parameter = &nanoseconds;
    CHECK(cuLaunchKernel, functions_[next.function], next.blocks, 1, 1, next.threads, 1, 1, 0,
          stream, &parameter, nullptr);
  }

  CUgraphExec graph_of(const launch& whole) {
    CUstream stream = streams_[whole.stream];
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    CHECK(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    for (const kernel& each : whole.kernels) launch_kernel(each, stream);
    CHECK(cuStreamEndCapture, stream, &graph);
    CHECK(cuGraphInstantiate, &executable, graph, 0);
    CHECK(cuGraphDestroy, graph);
    return executable;
  }

  const script& script_;
  std::vector<CUfunction> functions_;
  std::vector<CUstream> streams_;
  std::vector<CUevent> events_;      ///< By launch.
  std::vector<CUgraphExec> graphs_;  ///< By launch.
  std::vector<CUevent> step_events_;
};

/// Returns the step's start, moved by the time for which launches were held.
time_point play(stage& device, const script& played, std::size_t number, time_point start) {
  const step& next = played.steps[number % played.steps.size()];
  for (std::size_t position = next.first; position < next.last; ++position) {
    std::this_thread::sleep_until(start + played.launches[position].host_time);
    const time_point called = now();
    device.enqueue(position, number);
    if (const duration taken = now() - called; taken > longest_free_call) start += taken;
  }
  return start;
}

}  // namespace

performance perform(const script& played,
                    const std::function<bool(std::size_t, duration)>& goes_on) {
  stage device{played};
  prctl(PR_SET_TIMERSLACK, 1);
  performance result{.start = now()};
  const auto wait_until_ended = [&](std::size_t steps) {
    while (result.step_ends.size() < steps) {
      device.wait_for(result.step_ends.size());
      result.step_ends.push_back(now());
    }
  };
  std::size_t begun = 0;
  while (goes_on(begun, now() - result.start)) {
    const step& next = played.steps[begun % played.steps.size()];
    const time_point start = play(device, played, begun++, now());
    result.planned += next.length;
    result.launches += next.last - next.first;
    // The wait comes after the host's last gap, as a copy of the next batch does. One before it
    // would tell a monitor for free that the device has gone idle.
    if (played.lead == 0) std::this_thread::sleep_until(start + next.length);
    wait_until_ended(begun - std::min(begun, played.lead));
  }
  wait_until_ended(begun);
  check(cuCtxSynchronize(), "cuCtxSynchronize");
  return result;
}

}  // namespace specinf::player
