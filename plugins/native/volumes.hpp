#pragma once

#include <functional>

#include "support/volume_folders.hpp"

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
  /// Has `write` fill an empty folder, which then becomes the content of a new or empty volume.
  Result<> fill(const VolumeRef& volume, const std::function<Result<>(const std::string& folder)>& write) const;

 private:
  VolumeFolders folders_;
};

}  // namespace berth::native
