#pragma once

#include <berth/start.hpp>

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
  int64_t patience_seconds = 30;
  uint32_t user = 65534;
  std::string cgroup_parent = "berth";

  void fields(auto& field) {
    field.optional("kernel", kernel);
    field.optional("kernel_sha256", kernel_sha256);
    field.optional("kernel_modules", kernel_modules);
    field.optional("kernel_arguments", kernel_arguments);
    field.optional("kaslr", kaslr);
    field.always("default_cpus", default_cpus);
    field.always("default_memory_mib", default_memory_mib);
    field.always("scratch_gib", scratch_gib);
    field.always("volume_gib", volume_gib);
    field.always("patience_seconds", patience_seconds);
    field.always("user", user);
    field.always("cgroup_parent", cgroup_parent);
  }
};

}  // namespace berth::vmm
