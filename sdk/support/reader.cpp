// SPDX-License-Identifier: Apache-2.0
#include "support/reader.hpp"

#include <unistd.h>

#include <memory>

namespace berth {

Result<size_t> Reader::fill(std::span<char> buffer) {
  size_t filled = 0;
  while (filled < buffer.size()) {
    const size_t count = BERTH_TRY(read(buffer.subspan(filled)));
    if (count == 0) break;
    filled += count;
  }
  return filled;
}

Result<> Reader::drain(const PieceSink& take) {
  const auto buffer = std::make_unique_for_overwrite<std::array<char, size_t{64} << 10>>();
  for (;;) {
    const size_t count = BERTH_TRY(read(*buffer));
    if (count == 0) return {};
    BERTH_TRY(take({buffer->data(), count}));
  }
}

Result<std::string> Reader::rest(size_t limit) {
  std::string data;
  BERTH_TRY(drain([&](std::string_view piece) -> Result<> {
    if (data.size() + piece.size() > limit) return invalid("the data is larger than ", limit, " bytes");
    data += piece;
    return {};
  }));
  return data;
}

Result<size_t> FileReader::read(std::span<char> buffer) {
  const bool whole = offset_ < 0;
  const ssize_t count =
      TEMP_FAILURE_RETRY(whole ? ::read(fd_, buffer.data(), buffer.size())
                               : ::pread(fd_, buffer.data(), std::min<size_t>(buffer.size(), left_), offset_));
  if (count < 0) return cannot("read");
  if (!whole) {
    offset_ += count;
    left_ -= count;
  }
  return static_cast<size_t>(count);
}

Result<size_t> StringReader::read(std::span<char> buffer) {
  const size_t count = data_.copy(buffer.data(), buffer.size(), offset_);
  offset_ += count;
  return count;
}

}  // namespace berth
