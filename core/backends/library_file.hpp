// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/fd.hpp>
#include <string>

namespace berth::backends {

/// One build of a backend's library.
struct LibraryFile {
  /// Whatever is at the path when it is loaded.
  LibraryFile(std::string its_path = {}) : path(std::move(its_path)) {}

  /// As it is now, whatever becomes of the file.
  static Result<LibraryFile> snapshot(const std::string& path);

  std::string path;
  std::string digest;
  SharedFd copy;  ///< To load in place of the file.
};

}  // namespace berth::backends
