// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>

namespace berth::vmm {

struct DiskPlan {
  int64_t free_bytes = 0;  ///< Beyond its content. The file is sparse.
  /// It has a journal, and is synced. Only a disk that is written and outlasts its guest needs that.
  bool durable = false;
  /// From a name at the top to the file or folder to copy there. With no source it is an empty folder.
  StringMap content;
};

/// Makes an ext4 file system in a new file. Links in a source's own path are followed, and none below it.
Result<> write_ext4(const std::string& path, const DiskPlan& plan, const Deadline& deadline);

}  // namespace berth::vmm
