// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <functional>

#include "internal/container/volume_folders.hpp"

namespace berth::vmm {

/// Volumes as disk images: PROJECT/NAME. Any thread.
///
/// A file system cannot have two writers, so each open one is locked for as long as its descriptor lives: in a monitor,
/// whatever becomes of the daemon.
class Volumes {
 public:
  /// Clears away what an interrupted import left.
  Volumes(std::string folder, int64_t size_bytes) : folders_(std::move(folder)), size_bytes_(size_bytes) {}

  /// Makes it if it is missing. It is read-only, and can be shared, only if that is asked for and it is not new.
  Result<Fd> mount(const VolumeRef& volume, bool read_only, const Deadline& deadline) const;
  /// One that exists, for this user alone.
  Result<Fd> open(const VolumeRef& volume, int access = O_RDWR) const;
  Result<VolumeListReply> list() const;
  Result<> remove(const VolumeRef& volume) const;
  /// Has `write`, if any, fill an empty folder, which then becomes the content of a new volume.
  Result<> import(const VolumeRef& volume, const std::function<Result<>(const std::string& folder)>& write,
                  const Deadline& deadline) const;

 private:
  VolumeFolders folders_;
  int64_t size_bytes_;
};

}  // namespace berth::vmm
