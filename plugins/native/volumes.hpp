#pragma once

#include <berth/backend.hpp>

#include "plugins/common/volume_folders.hpp"

namespace berth::native {

/// Volumes as folders: PROJECT/NAME/data. Any thread.
class Volumes {
 public:
  explicit Volumes(std::string folder) : folders_(std::move(folder)) {}

  /// Makes it if it is missing, and returns its folder.
  Result<std::string> ensure(const VolumeRef& volume) const;
  Result<std::string> content_of(const VolumeRef& volume) const;
  Result<VolumeListReply> list(bool sizes) const;
  Result<> remove(const VolumeRef& volume) const;
  /// The tar becomes the content of a new or empty volume.
  Result<> import(const Host& host, const Call& call, const VolumeTransfer& volume) const;

 private:
  VolumeFolders folders_;
};

}  // namespace berth::native
