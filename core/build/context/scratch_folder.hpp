// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/model/syntax/names.hpp"
#include "support/files.hpp"

namespace berth::build {

/// A folder that goes with this object. It is made only once it is needed.
class ScratchFolder {
 public:
  explicit ScratchFolder(const std::string& parent) : path_(cat(parent, '/', new_id())) {}
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    if (count_ > 0) (void)remove_tree(path_);
  }

  /// A path in it, at which nothing is yet.
  Result<std::string> new_path() {
    if (count_++ == 0) BERTH_TRY(make_folders(path_));
    return cat(path_, '/', count_);
  }
  /// An empty folder in it.
  Result<std::string> new_folder() {
    std::string folder = BERTH_TRY(new_path());
    BERTH_TRY(make_folders(folder));
    return folder;
  }

 private:
  std::string path_;
  int count_ = 0;
};

}  // namespace berth::build
