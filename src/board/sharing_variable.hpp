#pragma once

namespace specinf::variable {

/// "mps" if the trainer is meant to run under MPS, so that it can say when it does not.
inline constexpr const char* sharing = "SPECINF_SHARING";

}  // namespace specinf::variable
