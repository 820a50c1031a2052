#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace specinf::cuda {

/// Tells communication kernels from compute by parts of their mangled names. The stream cannot
/// tell: recent PyTorch puts blocking collectives on the compute stream.
class communication_names {
 public:
  /// `more` is a list with commas between, as in SPECINF_COMM_KERNELS.
  explicit communication_names(std::string_view more);

  [[nodiscard]] bool match(std::string_view kernel) const noexcept;

 private:
  std::vector<std::string> parts_;
};

}  // namespace specinf::cuda
