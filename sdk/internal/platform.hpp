// SPDX-License-Identifier: Apache-2.0
// Processors, as the kernel and as images name them.
#pragma once

#include <sys/utsname.h>

#include <string>
#include <string_view>

namespace berth {

/// As `uname -m` prints it.
inline std::string machine_name() {
  utsname system{};
  ::uname(&system);
  return system.machine;
}

/// 7 for "armv7l". Zero for any but 32-bit ARM.
inline int arm_version_of(std::string_view machine) {
  return machine.size() > 4 && machine.starts_with("armv") ? machine[4] - '0' : 0;
}

/// The name that images have for such a machine.
inline std::string architecture_of(std::string_view machine) {
  if (machine == "x86_64") return "amd64";
  if (machine == "aarch64") return "arm64";
  if (machine == "loongarch64") return "loong64";
  if (machine.starts_with('i') && machine.ends_with("86")) return "386";
  return arm_version_of(machine) != 0 ? "arm" : std::string(machine);
}

}  // namespace berth
