// What a workload's mounts ask of the kernel, and whether that can be had.
#pragma once

#include <berth/start.hpp>

namespace berth::container {

struct TmpfsFlags {
  unsigned attributes = 0;  ///< As fsmount() takes them.
  Strings options;          ///< As fsconfig() does.
};
Result<TmpfsFlags> flags_of(const Tmpfs& tmpfs);

/// Fails if the bind asks for mounts to propagate, and the mount that holds its source cannot pass them on.
Result<> check_propagation(const Bind& bind);

/// Both, for every mount. For a backend's preflight.
Result<> check_mount_options(const Sandbox& sandbox);

/// Opens a part of a volume as O_PATH. Fails if a link leads it out of the volume.
Result<Fd> open_subpath(int volume, const std::string& subpath);

}  // namespace berth::container
