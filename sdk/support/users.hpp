// SPDX-License-Identifier: Apache-2.0
// Who a workload runs as, according to its own /etc/passwd and /etc/group.
#pragma once

#include <sys/types.h>

#include <berth/result.hpp>
#include <vector>

namespace berth {

struct User {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;  ///< The primary one first.
  std::string home = "/";
};

/// `spec` is "", USER or USER:GROUP, by name or number. As in Docker, naming a group drops the supplementary ones.
Result<User> resolve_user(std::string_view spec, std::string_view passwd, std::string_view group);

/// The same, from the files under an open root folder. Missing files count as empty.
Result<User> resolve_user_in(int root, std::string_view spec);
/// With more groups, by name or number, as in a request's `group_add`.
Result<User> resolve_user_in(int root, std::string_view spec, const std::vector<std::string>& more_groups);

}  // namespace berth
