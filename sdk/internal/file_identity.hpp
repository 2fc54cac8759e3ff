// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <sys/stat.h>

#include <berth/result.hpp>

namespace berth {

/// A text that is another once the file has been replaced or changed.
inline std::string identity_of_file(const std::string& path) {
  struct stat status {};
  ::stat(path.c_str(), &status);
  return cat(status.st_ino, '-', status.st_size, '-', status.st_ctim.tv_sec, '.', status.st_ctim.tv_nsec);
}

}  // namespace berth
