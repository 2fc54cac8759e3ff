// SPDX-License-Identifier: Apache-2.0
// What the backend hands to the launcher, which leaves it open, through bwrap, for the init.
#pragma once

#include "support/files.hpp"
#include "support/launch.hpp"
#include "support/sockets.hpp"

namespace berth::bubblewrap {

inline constexpr int plan_fd = first_passed_fd;         ///< A file in memory that holds the Plan as JSON.
inline constexpr int network_fd = first_passed_fd + 1;  ///< The namespace to join. Absent with network_host.

struct Plan {
  StartRequest start;  ///< Without its streams, which are the keeper's.
  std::string folder;  ///< The instance's own.
  std::string bwrap;
  std::string init;

  [[nodiscard]] std::string root() const { return folder + "/root"; }
  [[nodiscard]] std::string tmpfs_folder(size_t index) const { return cat(folder, "/tmpfs-", index); }

  void fields(auto& field) {
    field.required("start", start);
    field.required("folder", folder);
    field.required("bwrap", bwrap);
    field.required("init", init);
  }
};

inline Result<Plan> read_plan() {
  if (::lseek(plan_fd, 0, SEEK_SET) != 0) return cannot("rewind the plan");
  return parse_as<Plan>(BERTH_TRY(read_all(plan_fd, max_message_bytes)));
}

}  // namespace berth::bubblewrap
