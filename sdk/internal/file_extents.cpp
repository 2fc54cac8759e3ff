// SPDX-License-Identifier: Apache-2.0
#include "internal/file_extents.hpp"

#include <unistd.h>

#include <algorithm>

namespace berth {

Result<std::vector<Extent>> data_extents(int file, int64_t size) {
  std::vector<Extent> extents;
  for (int64_t end = 0; end < size;) {
    const int64_t begin = ::lseek(file, end, SEEK_DATA);
    if (begin >= size || (begin < 0 && errno == ENXIO)) break;
    if (begin < 0 && errno == EINVAL) return std::vector{Extent{0, size}};  // Its file system cannot tell.
    end = begin < 0 ? begin : std::min<int64_t>(::lseek(file, begin, SEEK_HOLE), size);
    if (end < 0) return cannot("find a file's holes");
    extents.push_back({begin, end - begin});
  }
  return extents;
}

}  // namespace berth
