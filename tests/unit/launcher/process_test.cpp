#include "launcher/process.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "launcher/process_tree.hpp"

namespace specinf {
namespace {

TEST(process_info, survives_a_name_that_looks_like_fields) {
  const auto found =
      parse_process("42 (a) Z 1 (b) S 7 42 42 0 -1 0 1 2 3 4 100 50 20 5 20 0 1 0 987 1 1\n");
  ASSERT_TRUE(found);
  const duration tick = duration{1s} / sysconf(_SC_CLK_TCK);
  EXPECT_EQ(found->name, "a) Z 1 (b");
  EXPECT_EQ(std::tuple(found->pid, found->state, found->parent, found->born),
            std::tuple(42, 'S', 7, 987U));
  EXPECT_EQ(found->cpu, 150 * tick);
  EXPECT_EQ(found->childrens_cpu, 25 * tick);
  for (const char* cut : {"", "42 (a", "42 (a) S 7"}) EXPECT_FALSE(parse_process(cut)) << cut;
}

int sleep_for_ever() {
  while (true) pause();
}

TEST(process_tree, holds_descendants_only_and_remembers_orphans) {
  const int stranger = fork_child(SIGKILL, sleep_for_ever);
  const int root = fork_child(SIGKILL, [] {
    (void)fork_child(0, sleep_for_ever);
    return sleep_for_ever();
  });
  process_tree tree{root};
  while (tree.members().empty()) usleep(1000);
  const process_info member = tree.members().front();
  EXPECT_EQ(member.parent, root);
  kill_child(root);
  EXPECT_EQ(tree.members().size(), 1U);
  tree.signal(SIGKILL);
  while (read_process(member.pid).value_or(process_info{.state = 'Z'}).state != 'Z') usleep(1000);
  EXPECT_EQ(waitpid(stranger, nullptr, WNOHANG), 0);
  kill_child(stranger);
}

TEST(answer_from_child, survives_a_hang_and_a_crash_and_leaves_no_child) {
  EXPECT_EQ(answer_from_child([] { return std::string(200'000, 'x'); }, 60s),
            std::string(200'000, 'x'));
  EXPECT_EQ(answer_from_child([] { return std::to_string(sleep_for_ever()); }, 50ms), std::nullopt);
  EXPECT_EQ(answer_from_child([] { return std::to_string(raise(SIGKILL)); }, 60s), "");
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1);
}

}  // namespace
}  // namespace specinf
