#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "board/device_id.hpp"
#include "launcher/process_tree.hpp"

namespace specinf {

/// Finds the processes of a filler that compute without attaching, and so outside the bubbles.
class attach_watch {
 public:
  /// The CPU time that one process may use before it shows that it will attach,
  static constexpr duration process_allowance = 3s;
  /// and that the whole tree may use before any of it has attached.
  static constexpr duration tree_allowance = 30s;
  /// A script may start such processes without end.
  static constexpr int most_warnings = 3;

  /// `maps_of` gives the text of /proc/PID/maps, or none.
  attach_watch(device_kind kind, std::function<std::string(int pid)> maps_of)
      : kind_(kind), maps_of_(std::move(maps_of)) {}

  struct findings {
    std::vector<int> unattached;
    std::vector<std::string> news;  ///< Lines for the user.
    bool at_rest = false;           ///< The tree has used no CPU time since the last look.
  };
  /// Call it about once a second, or less often at rest.
  [[nodiscard]] findings look(const std::vector<process_info>& tree, bool ever_attached);
  /// For a job that has ended with nothing attached.
  [[nodiscard]] std::string never_attached_warning() const;

 private:
  struct record {
    int strikes = 0;  ///< Looks in a row that found it unattached.
    int rest = 0;     ///< Looks to skip: reading a large process's maps holds that process up.
    bool named = false;
  };

  [[nodiscard]] bool strays(const process_info& process, record& about) const;
  [[nodiscard]] std::string remedy() const;

  device_kind kind_;
  std::function<std::string(int)> maps_of_;
  std::map<int, record> records_;
  duration used_{};
  int warnings_ = 0;
};

}  // namespace specinf
