#include "backends/cpu/waits.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/select.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <ctime>
#include <utility>

namespace specinf::cpu {
namespace {

thread_local wait_observer* thread_observer = nullptr;

struct address_range {
  std::uintptr_t first = 0;
  std::uintptr_t size = 0;

  [[nodiscard]] bool contains(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - first < size;
  }
};
address_range interpreter;

/// libc's own function, found on first use: other libraries' constructors may run before ours.
template <typename function>
function* next(std::atomic<function*>& cached, const char* name, const char* version = nullptr) {
  if (function* known = cached.load(std::memory_order_relaxed)) return known;
  void* found = version != nullptr ? ::dlvsym(RTLD_NEXT, name, version) : nullptr;
  if (found == nullptr) found = ::dlsym(RTLD_NEXT, name);
  cached.store(reinterpret_cast<function*>(found), std::memory_order_relaxed);
  return reinterpret_cast<function*>(found);
}

/// On x86-64, an unversioned look-up may find the condition variables from before this version.
constexpr const char* condition_version = "GLIBC_2.3.2";

template <typename function, typename... arguments>
int observed(bool counts, function* real, arguments... values) {
  if (!counts || thread_observer == nullptr) return real(values...);
  // Taken away meanwhile, in case a signal handler sleeps.
  wait_observer* const observer = std::exchange(thread_observer, nullptr);
  int error = errno;
  const bool wanted = observer->wait_begins();
  errno = error;
  const int result = real(values...);
  error = errno;
  if (wanted) observer->wait_ends();
  errno = error;
  thread_observer = observer;
  return result;
}

}  // namespace

void observe_waits(wait_observer* observer) noexcept { thread_observer = observer; }

bool prepare_to_observe_waits() noexcept {
  const auto find_segment = [](dl_phdr_info* object, std::size_t, void* address) {
    for (int i = 0; i < object->dlpi_phnum; ++i) {
      const auto& segment = object->dlpi_phdr[i];
      const address_range range{object->dlpi_addr + segment.p_vaddr, segment.p_memsz};
      if (segment.p_type == PT_LOAD && range.contains(address)) interpreter = range;
    }
    return 0;
  };
  ::dl_iterate_phdr(find_segment, ::dlsym(RTLD_DEFAULT, "PyEval_SaveThread"));
  void* const program = ::dlopen(nullptr, RTLD_LAZY);
  const bool preloaded = ::dlsym(program, "specinf_cpu_prepare") != nullptr;
  ::dlerror();
  return preloaded;
}

}  // namespace specinf::cpu

using specinf::cpu::condition_version;
using specinf::cpu::interpreter;
using specinf::cpu::next;
using specinf::cpu::observed;

#pragma GCC visibility push(default)
extern "C" {

int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  static constinit std::atomic<int (*)(pthread_cond_t*, pthread_mutex_t*)> real{nullptr};
  return observed(!interpreter.contains(__builtin_return_address(0)),
                  next(real, "pthread_cond_wait", condition_version), condition, mutex);
}

int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                           const timespec* until) {
  static constinit std::atomic<int (*)(pthread_cond_t*, pthread_mutex_t*, const timespec*)> real{
      nullptr};
  return observed(!interpreter.contains(__builtin_return_address(0)),
                  next(real, "pthread_cond_timedwait", condition_version), condition, mutex, until);
}

int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                           const timespec* until) {
  static constinit std::atomic<int (*)(pthread_cond_t*, pthread_mutex_t*, clockid_t,
                                       const timespec*)>
      real{nullptr};
  return observed(!interpreter.contains(__builtin_return_address(0)),
                  next(real, "pthread_cond_clockwait"), condition, mutex, clock, until);
}

int nanosleep(const timespec* span, timespec* left) {
  static constinit std::atomic<int (*)(const timespec*, timespec*)> real{nullptr};
  return observed(true, next(real, "nanosleep"), span, left);
}

int clock_nanosleep(clockid_t clock, int flags, const timespec* span, timespec* left) {
  static constinit std::atomic<int (*)(clockid_t, int, const timespec*, timespec*)> real{nullptr};
  return observed(true, next(real, "clock_nanosleep"), clock, flags, span, left);
}

/// Python slept this way before 3.11.
int select(int count, fd_set* reads, fd_set* writes, fd_set* errors, timeval* timeout) {
  static constinit std::atomic<int (*)(int, fd_set*, fd_set*, fd_set*, timeval*)> real{nullptr};
  return observed(count == 0, next(real, "select"), count, reads, writes, errors, timeout);
}

}  // extern "C"
#pragma GCC visibility pop
