// SPDX-License-Identifier: Apache-2.0
// What a workload's mounts ask of the kernel, and whether that can be had.
#pragma once

#include <berth/start.hpp>

namespace berth::container {

/// As a tmpfs takes its mode.
inline std::string octal(uint32_t number) { return (number >= 8 ? octal(number / 8) : "") + cat(number % 8); }

struct TmpfsFlags {
  unsigned attributes = 0;  ///< As fsmount() takes them.
  Strings options;          ///< As fsconfig() does.
};
Result<TmpfsFlags> flags_of(const Tmpfs& tmpfs);

/// Fails if the bind asks for mounts to propagate, and the mount that holds its source cannot pass them on.
Result<> check_propagation(const Bind& bind);

/// Both kinds, the writable ones first.
std::vector<Bind> all_binds(const Sandbox& sandbox);

/// flags_of() and check_propagation(), for every mount. For a backend's preflight.
Result<> check_mount_options(const Sandbox& sandbox);

/// Opens a part of a volume as O_PATH. Fails if a link leads it out of the volume.
Result<Fd> open_subpath(int volume, const std::string& subpath);

}  // namespace berth::container
