#include "support/driver/settings.hpp"

namespace specinf::test_driver {

int driver_version() { return TEST_DRIVER_VERSION; }

}  // namespace specinf::test_driver
