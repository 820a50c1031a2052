// A kernel launch on the driver that does nothing. fast_path_cost.py runs it in each role.

#include <benchmark/benchmark.h>

#include "support/null_device/launcher.hpp"

namespace {

void launch(benchmark::State& state) {
  specinf::null_device::launcher own;
  for ([[maybe_unused]] auto iteration : state) own.launch();
}
BENCHMARK(launch)->ThreadRange(1, 4);  // NOLINT

}  // namespace
