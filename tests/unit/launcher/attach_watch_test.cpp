#include "launcher/attach_watch.hpp"

#include <gtest/gtest.h>

namespace specinf {
namespace {

using pids = std::vector<int>;

constexpr const char* plain = "r-xp /usr/lib/libc.so.6\n";
constexpr const char* ready = "r--s /memfd:specinf-board (deleted)\n";
constexpr const char* driver = "r-xp /usr/lib/libcuda.so.575.57.08\n";

process_info process(int pid, duration cpu, duration childrens_cpu = 0s) {
  return {.pid = pid, .name = "python", .state = 'R', .cpu = cpu, .childrens_cpu = childrens_cpu};
}

struct attach_watch_test : testing::Test {
  std::map<int, std::string> maps;
  attach_watch on_cpu{device_kind::cpu, [this](int pid) { return maps[pid]; }};
  attach_watch on_gpu{device_kind::cuda, [this](int pid) { return maps[pid]; }};
};

TEST_F(attach_watch_test, names_only_a_process_that_is_known_to_compute_unprepared) {
  maps = {{1, plain}, {2, ready}, {3, plain}, {4, ""}};
  const std::vector tree{process(1, 2s), process(2, 1h), process(3, 3s), process(4, 1h)};
  const auto first = on_cpu.look(tree, true);
  EXPECT_EQ(first.unattached, pids{3});
  EXPECT_EQ(first.news.size(), 1U);
  const auto second = on_cpu.look(tree, true);
  EXPECT_EQ(second.unattached, pids{3});
  EXPECT_TRUE(second.news.empty());
}

TEST_F(attach_watch_test, takes_it_back_when_the_process_was_only_slow) {
  maps[1] = plain;
  EXPECT_EQ(on_cpu.look({process(1, 4s)}, false).unattached, pids{1});
  maps[1] = ready;
  const auto later = on_cpu.look({process(1, 5s)}, false);
  EXPECT_TRUE(later.unattached.empty());
  EXPECT_NE(later.news.at(0).find("slow to start"), std::string::npos);
}

TEST_F(attach_watch_test, is_at_rest_only_while_no_cpu_time_is_used) {
  EXPECT_FALSE(on_gpu.look({process(1, 4s)}, true).at_rest);
  EXPECT_TRUE(on_gpu.look({process(1, 4s)}, true).at_rest);
  EXPECT_FALSE(on_gpu.look({process(1, 4s), process(2, 10ms)}, true).at_rest);
}

TEST_F(attach_watch_test, notices_an_exec_that_drops_our_library) {
  maps[1] = ready;
  EXPECT_TRUE(on_cpu.look({process(1, 4s)}, true).unattached.empty());
  maps[1] = plain;
  for (int look = 0; look < 10; ++look) (void)on_cpu.look({process(1, 4s)}, true);
  EXPECT_EQ(on_cpu.look({process(1, 4s)}, true).unattached, pids{1});
}

TEST_F(attach_watch_test, with_cuda_it_is_the_bare_driver_that_counts) {
  maps = {{1, driver}, {2, std::string{driver} + "/x/libspecinf_cuda.so\n"}, {3, plain}};
  const std::vector tree{process(1, 0s), process(2, 1h), process(3, 1h)};
  EXPECT_TRUE(on_gpu.look(tree, true).unattached.empty());
  EXPECT_EQ(on_gpu.look(tree, true).unattached, pids{1});
}

TEST_F(attach_watch_test, many_short_processes_add_up_while_nothing_has_attached) {
  EXPECT_TRUE(on_gpu.look({process(1, 0s, 28s), process(2, 1s)}, false).unattached.empty());
  EXPECT_EQ(on_gpu.look({process(1, 0s, 29s), process(3, 1s)}, false).unattached, pids{1});
  EXPECT_TRUE(on_gpu.look({process(1, 0s, 29s), process(3, 1s)}, true).unattached.empty());
}

TEST_F(attach_watch_test, does_not_flood_standard_error) {
  int lines = 0;
  for (int pid = 1; pid < 100; ++pid) {
    maps[pid] = plain;
    const auto found = on_cpu.look({process(pid, 5s)}, true);
    EXPECT_EQ(found.unattached, pids{pid});
    lines += static_cast<int>(found.news.size());
  }
  EXPECT_EQ(lines, attach_watch::most_warnings);
}

}  // namespace
}  // namespace specinf
