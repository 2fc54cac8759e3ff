// SPDX-License-Identifier: Apache-2.0
// The container's root file system. All of this runs in the launcher's own mount namespace.
#pragma once

#include <berth/fd.hpp>
#include <berth/start.hpp>

namespace berth::container {

/// Where a lasting root's folder has its writable layer.
inline constexpr const char* upper_folder = "upper";

/// Mounts the layers, under a fresh writable one, over `folder`. No mount spreads to the node from here on.
Result<> mount_overlay(const std::string& folder, const Strings& layers);
/// Likewise, under the writable layer that `lasting_folder` has or is given. Syncs there are honoured.
Result<> mount_lasting_overlay(const std::string& folder, const Strings& layers, const std::string& lasting_folder);
/// Likewise outside a launcher, with no syncs. Hold an exclusive flock() on `lasting_folder` until the mount has gone.
Result<> mount_lasting_overlay_unsynced(const std::string& folder, const Strings& layers,
                                        const std::string& lasting_folder);

/// Makes `folder` the root, lets go of the node's, and returns the new one, opened.
Result<Fd> enter_root(const std::string& folder);

/// /etc/hostname, /etc/hosts and /etc/resolv.conf, in place of whatever the image has.
Result<> write_name_files(int root, const StartRequest& start);

/// /.dockerenv and /etc/mtab, which programs expect of a container.
Result<> add_container_files(int root);

Result<> make_root_read_only();

}  // namespace berth::container
