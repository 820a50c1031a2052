#include <gtest/gtest.h>

#include <cstdlib>

#include "board/environment.hpp"

namespace specinf {
namespace {

// NOLINTBEGIN(concurrency-mt-unsafe)
TEST(job_size, comes_from_the_innermost_launcher_that_gives_one) {
  const auto ranks = [] { return settings_from_environment(time_slicing()).ranks; };
  const std::array names{"SLURM_NTASKS", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "WORLD_SIZE"};
  for (const char* name : names) unsetenv(name);
  EXPECT_EQ(ranks(), 1U);
  std::uint32_t size = 1;
  for (const char* name : names) {
    for (const char* unusable : {"", "0", "-4", "many", "99999999999"}) {
      setenv(name, unusable, 1);
      EXPECT_EQ(ranks(), size) << name << '=' << unusable;
    }
    size *= 4;
    setenv(name, std::to_string(size).c_str(), 1);
    EXPECT_EQ(ranks(), size) << name;
  }
  for (const char* name : names) unsetenv(name);
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace
}  // namespace specinf
