#pragma once

#include <cstdint>

namespace specinf {

/// A TCP port that is free on 127.0.0.1 now, and is none of the last 1,024 that this process was
/// given: their servers may still be loading. Throws if there is none.
[[nodiscard]] std::uint16_t free_loopback_port();

}  // namespace specinf
