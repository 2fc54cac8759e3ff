// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/backend.hpp>

namespace berth {
class VolumeFolders;
}

namespace berth::container {

/// Volumes as folders: PROJECT/NAME/data. Any thread.
class Volumes {
 public:
  explicit Volumes(std::string folder);

  /// Makes it if it is missing, and returns its folder, as seed_volume() takes it.
  Result<std::string> ensure(const VolumeRef& volume) const;
  /// The folder to mount, or to export.
  Result<std::string> content_of(const VolumeRef& volume) const;
  Result<VolumeListReply> list(bool sizes) const;
  Result<> remove(const VolumeRef& volume) const;
  /// The tar becomes the content of a new or empty volume.
  Result<> import(const Host& host, const Call& call, const VolumeTransfer& volume) const;

 private:
  std::shared_ptr<const VolumeFolders> folders_;
};

}  // namespace berth::container
