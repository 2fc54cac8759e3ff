// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>
#include "internal/fields.hpp"

namespace berth::vmm {

struct Settings {
  std::string kernel;
  std::string kernel_sha256;
  std::string kernel_modules;
  std::string kernel_arguments;
  bool kaslr = false;
  int default_cpus = 1;
  int64_t default_memory_mib = 512;
  int64_t scratch_gib = 16;
  int64_t volume_gib = 64;
  int64_t timeout_seconds = 30;
  uint32_t user = 65534;
  std::string cgroup_parent;

  void fields(auto& field) {
    BERTH_FIELDS(field.optional, kernel, kernel_sha256, kernel_modules, kernel_arguments, kaslr);
    BERTH_FIELDS(field.always, default_cpus, default_memory_mib, scratch_gib, volume_gib);
    field.always("patience_seconds", timeout_seconds);
    field.always("user", user);
    field.optional("cgroup_parent", cgroup_parent);
  }
};

}  // namespace berth::vmm
