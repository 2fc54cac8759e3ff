// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/operations.hpp>

#include "support/users.hpp"

namespace berth::container {

struct ResourceLimit {
  std::string name;
  int resource = 0;
  Ulimit limit;

  void fields(auto& field) {
    field.required("name", name);
    field.required("resource", resource);
    field.required("limit", limit);
  }
};

struct DeviceNode {
  std::string path;
  uint32_t mode = 0;  ///< With the type's bits.
  int64_t number = 0;
  uint32_t gid = 0;
  std::string access = "rwm";

  void fields(auto& field) {
    field.required("path", path);
    field.required("mode", mode);
    field.required("number", number);
    field.optional("gid", gid);
  }
};

/// What every process of an instance is held to.
struct Confinement {
  std::vector<ResourceLimit> limits;
  int64_t capabilities = 0;  ///< A bit for each.
  bool filtered = true;
  bool new_privileges = false;
  Strings groups;  ///< Beyond the user's own, by name or number.
  int oom_score_adj = 0;
  bool rare_sockets = false;  ///< The filter allows every socket family that Docker's does.
  std::string apparmor_profile;

  void fields(auto& field) {
    field.optional("limits", limits);
    field.required("capabilities", capabilities);
    field.required("filtered", filtered);
    field.optional("new_privileges", new_privileges);
    field.optional("groups", groups);
    field.optional("oom_score_adj", oom_score_adj);
    field.optional("rare_sockets", rare_sockets);
    field.optional("apparmor_profile", apparmor_profile);
  }
};

/// Becomes the user, with these capabilities. As in Docker, only root holds them; for others they are a ceiling.
Result<> become(const User& user, uint64_t capabilities);

/// Takes on the limits too, and if it is `filtered` the BPF program in the file `seccomp`.
Result<> confine(const Confinement& confinement, int seccomp, const User& user);

}  // namespace berth::container
