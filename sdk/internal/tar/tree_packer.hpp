// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "support/tar_writer.hpp"

namespace berth {

/// Whether this open file is in /proc, /sys or their like, whose files are the kernel's and no container's.
bool is_kernel_file(int file);

/// Adds files to a tar, following no link. A workload may be changing them meanwhile, and cannot lead it elsewhere.
/// Sockets are left out, and so is what the kernel's own file systems hold.
class TreePacker {
 public:
  explicit TreePacker(TarWriter& tar) : tar_(tar) {}

  /// Adds `name` as `path`, with all that it holds. With no `path`, only what it holds is added.
  Result<> add(int folder, const std::string& name, const std::string& path);
  /// Without what it holds. If it is a folder, returns that, opened.
  Result<Fd> add_alone(int folder, const std::string& name, const std::string& path);

 private:
  TarWriter& tar_;
  std::map<std::pair<dev_t, ino_t>, std::string> linked_;
};

}  // namespace berth
