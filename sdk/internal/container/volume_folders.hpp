// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/operations.hpp>

namespace berth {

inline Error occupied(const VolumeRef& volume) {
  return fail(Status::conflict, "volume ", volume.name, " already has data");
}

/// Writes out the whole file system that `path` is on.
Result<> sync_file_system(const std::string& path);

/// Where a backend keeps its volumes on the node: PROJECT/NAME in one folder. Any thread.
class VolumeFolders {
 public:
  /// Clears away the scratch folders that a crash left.
  explicit VolumeFolders(std::string root);

  Result<std::string> path_of(const VolumeRef& volume) const;
  /// Durably, since a workload syncs its own files and cannot know about the folders above them.
  Result<> make_project_folder(const VolumeRef& volume) const;
  Result<std::vector<VolumeRef>> list() const;
  /// A new, empty folder on the same file system.
  Result<std::string> scratch() const;

 private:
  std::string root_;
};

}  // namespace berth
