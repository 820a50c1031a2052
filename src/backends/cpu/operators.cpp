#include "backends/cpu/operators.hpp"

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <memory>

namespace specinf::cpu {
namespace {

struct observer_context {};

/// at::RecordFunctionCallback, with room to spare should it grow.
struct callback {
  std::unique_ptr<observer_context> (*start)(const void* record);
  void (*end)(const void* record, observer_context*);
  double sampling = 1.0;
  bool function_scope = true;
  std::array<bool, 71> other_scopes_and_needs{};
};

struct pytorch {
  std::uint64_t (*add_callback)(callback) = nullptr;
  void (*remove_callback)(std::uint64_t) = nullptr;
  const char* (*name_of)(const void* record) = nullptr;
  bool (*in_parallel_region)() = nullptr;
};

pytorch torch;
observer_source source_of_observer = nullptr;
std::uint64_t registration = 0;

thread_local const void* outer_record = nullptr;
thread_local operator_observer* outer_observer = nullptr;

std::string_view name_of(const void* record) noexcept {
  const char* name = torch.name_of(record);
  return name != nullptr ? name : "";
}

std::unique_ptr<observer_context> on_start(const void* record) {
  if (outer_record != nullptr) {
    if (outer_observer != nullptr) outer_observer->nested(name_of(record));
    return nullptr;
  }
  outer_record = record;
  // A worker thread's share of another thread's operator is no operator of its own.
  outer_observer = torch.in_parallel_region() ? nullptr : source_of_observer();
  if (outer_observer != nullptr) outer_observer->begin(name_of(record));
  return nullptr;
}

void on_end(const void* record, observer_context* /*context*/) {
  if (record != outer_record) return;
  // After a fork inside an operator, the observer is the parent's.
  if (outer_observer != nullptr && outer_observer == source_of_observer()) outer_observer->end();
  outer_record = nullptr;
}

template <typename function>
bool find(void* library, const char* symbol, function*& target) noexcept {
  target = reinterpret_cast<function*>(::dlsym(library, symbol));
  return target != nullptr;
}

}  // namespace

const char* watch_operators(observer_source source) noexcept {
  void* const library = ::dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  const bool found =
      library != nullptr &&
      find(library, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE", torch.add_callback) &&
      find(library, "_ZN2at14removeCallbackEm", torch.remove_callback) &&
      find(library, "_ZNK2at14RecordFunction4nameEv", torch.name_of) &&
      find(library, "_ZN2at18in_parallel_regionEv", torch.in_parallel_region);
  if (!found) {
    ::dlerror();
    return "this PyTorch does not export the operator callbacks that the CPU back end needs";
  }
  source_of_observer = source;
  registration = torch.add_callback({on_start, on_end});
  return nullptr;
}

void stop_watching_operators() noexcept {
  if (registration != 0) torch.remove_callback(registration);
  registration = 0;
}

}  // namespace specinf::cpu
