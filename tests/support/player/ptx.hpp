#pragma once

#include "support/player/script.hpp"

namespace specinf::player {

/// The recorded name as a PTX identifier, which `index` keeps unique.
[[nodiscard]] std::string entry_name(const function& named, std::size_t index);

/// A kernel for each function, that spins for as many nanoseconds as its parameter says.
[[nodiscard]] std::string ptx_of(const std::vector<function>& functions);

}  // namespace specinf::player
