// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/result.hpp>
#include <vector>

namespace berth {

struct Extent {
  int64_t offset = 0;
  int64_t size = 0;
};

/// The parts of a file's first `size` bytes that are not holes, in order. It moves the file's position.
Result<std::vector<Extent>> data_extents(int file, int64_t size);

}  // namespace berth
