// SPDX-License-Identifier: Apache-2.0
// How an overlay's writable layer differs from its image.
#pragma once

#include <berth/operations.hpp>
#include <functional>

namespace berth::container {

/// Is given the open folder of the writable layer that holds the path. It hears of a folder before what that holds.
using ChangeSink = std::function<Result<>(const RootChange& change, int folder)>;

/// The targets of its mounts of all kinds, as they were written.
Strings mount_points(const Sandbox& sandbox);

/// The paths that a backend makes for this container, with the image's and the layer's links resolved: the mount
/// points, and if it `has_run` the files that each start writes.
Strings backend_paths(const StartRequest& container, bool has_run, int upper, int image);

/// Leaves out `ignored` with all below them, and the folders that were made only to hold them. Follows no link.
Result<> find_changes(int upper, int image, const Strings& ignored, const ChangeSink& take);

/// The entry of an OCI layer that deletes this path.
std::string whiteout_of(const std::string& path);

/// Where a path leads, by the links that `link_at` finds, whether or not anything is there. The result is absolute.
std::string follow_links(const std::string& path,
                         const std::function<Result<std::string>(const std::string&)>& link_at);

/// The text of the link at a path that has no other link in it.
Result<std::string> link_in_root(int root, const std::string& path);

}  // namespace berth::container
