// The CPU back end's callbacks, without PyTorch's own cost of making them. fast_path_cost.py runs
// it in each role.

#include <benchmark/benchmark.h>
#include <dlfcn.h>

#include <array>

extern "C" void run_operator(const char* name, const char* inner);

namespace {

constexpr std::array names{"aten::linear", "aten::add_",    "aten::layer_norm", "aten::view",
                           "aten::matmul", "aten::softmax", "aten::gelu",       "aten::transpose"};

void operate(benchmark::State& state) {
  std::size_t next = 0;
  for ([[maybe_unused]] auto iteration : state) run_operator(names[next++ % names.size()], nullptr);
}
BENCHMARK(operate)->MinWarmUpTime(0.05);  // NOLINT

/// As sitecustomize.py does it.
void start_back_end() {
  const auto find = [](const char* name) { return dlsym(RTLD_DEFAULT, name); };
  const auto prepare = reinterpret_cast<int (*)()>(find("specinf_cpu_prepare"));
  if (prepare == nullptr || prepare() == 0) return;
  reinterpret_cast<void (*)()>(find("specinf_cpu_begin_test"))();
  run_operator("aten::t", "aten::transpose");
  reinterpret_cast<void (*)()>(find("specinf_cpu_end_test"))();
}

}  // namespace

int main(int argc, char** argv) {
  start_back_end();
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
