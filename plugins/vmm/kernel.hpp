// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "plugins/vmm/cache.hpp"
#include "plugins/vmm/settings.hpp"

namespace berth::vmm {

struct BootFiles {
  SharedFd kernel;
  SharedFd initramfs;
};

/// The guests' kernel. It is looked for each time, so that one which the distribution installs is used at once. Any
/// thread.
class Kernel {
 public:
  struct Found {
    std::string path;
    SharedFd file;
    std::string identity;  ///< Changes whenever the file does.
    std::string release;
    size_t packed_start = 0;  ///< Of the vmlinux in a bzImage.
    size_t packed_bytes = 0;
  };

  Kernel(Settings settings, const std::string& folder) : settings_(std::move(settings)), cache_(folder) {}

  /// Checks what can be checked without unpacking it.
  Result<Found> find();
  Result<BootFiles> boot_files(const Deadline& deadline);

 private:
  Result<> examine(Found& found) const;

  Settings settings_;
  Cache cache_;
  std::mutex mutex_;
  Found last_;
};

}  // namespace berth::vmm
