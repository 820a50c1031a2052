// quiet-launches idle | ROUNDS
//
// In each round two threads launch at once. Each brackets its launches with two calls of lseek on
// no file, for strace to show: one with offset -1, and one with the number of its allocations and
// its waits for a lock. The first round allocates and makes system calls on purpose.

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <string_view>
#include <thread>

#include "support/null_device/launcher.hpp"

namespace {

constexpr int launches_a_round = 10'000;
constinit thread_local long lapses = 0;

}  // namespace

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool counts_lapses = false;
#else
constexpr bool counts_lapses = true;

#pragma GCC visibility push(default)
// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
extern "C" {
void* __libc_malloc(std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);

void* malloc(std::size_t size) noexcept {
  ++lapses;
  return __libc_malloc(size);
}

void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  ++lapses;
  return __libc_memalign(alignment, size);
}

int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  while (pthread_mutex_trylock(mutex) != 0) {
    ++lapses;
    sched_yield();
  }
  return 0;
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility pop
#endif

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  if (std::string_view{argv[1]} == "idle") {
    specinf::null_device::launcher{}.launch();
    std::puts("idle");
    std::fflush(stdout);
    return pause();
  }
  if (!counts_lapses) return 77;
  const long rounds = std::strtol(argv[1], nullptr, 10);
  std::atomic<long> arrivals{0};
  const auto work = [&] {
    specinf::null_device::launcher own;
    for (long round = 0; round < rounds; ++round) {
      lseek(-1, -1, SEEK_SET);
      // After the call, which strace makes slow, so that the threads do overlap.
      for (++arrivals; arrivals < 2 * (round + 1);) {
      }
      lapses = 0;
      if (round == 0) std::fclose(std::fopen("/dev/null", "r"));
      for (int i = 0; i < launches_a_round; ++i) own.launch();
      lseek(-1, lapses, SEEK_SET);
    }
  };
  const std::jthread other{work};
  work();
}
