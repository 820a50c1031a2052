#pragma once

#include <functional>
#include <string>
#include <vector>

namespace specinf::cli {

/// A flag, an option or a positional argument. Commands describe theirs as data, so that only
/// one file pays for compiling the parser.
struct option {
  std::string name;   ///< "--pin", or a bare word for a positional argument.
  std::string value;  ///< What `--help` calls the value. Empty for a flag.
  std::string help;
  /// Called once for each value. An `input_error` is reported with the option's name.
  std::function<void(const std::string&)> accept;
  bool many = false;
  bool required = false;
};

struct command {
  std::string name;
  std::string summary;  ///< Empty hides the command from `--help`.
  std::string details;  ///< Follows the options in the command's own `--help`.
  std::vector<option> options;
  /// Gets the words after `--`, and returns the exit status.
  std::function<int(const std::vector<std::string>& program)> run;
  bool takes_program = false;  ///< `-- CMD...` is then required; otherwise it is refused.
};

[[nodiscard]] inline option flag(std::string name, std::string help, bool& target) {
  return {std::move(name), "", std::move(help), [&target](const std::string&) { target = true; }};
}

/// Each command's file defines one of these. `position` orders the list in `--help`.
struct registration {
  registration(int position, command (*describe)()) noexcept;
};

}  // namespace specinf::cli
