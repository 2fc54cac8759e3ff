// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <functional>

#include "support/attributes.hpp"

#include "support/reader.hpp"

struct archive;

namespace berth {

/// What becomes of a sparse file's holes. A tar that keeps them needs a reader that knows GNU's sparse format 1.0.
enum class Holes { fill, keep };

/// Writes a tar through libarchive, piece by piece.
class TarWriter {
 public:
  explicit TarWriter(PieceSink send, Holes holes = Holes::fill);
  ~TarWriter();
  TarWriter(const TarWriter&) = delete;
  TarWriter& operator=(const TarWriter&) = delete;

  /// `file` is a regular file's content. `link` is a symbolic link's target, or for another type makes a hard link.
  Result<> add(const std::string& path, const Attributes& attributes, int file = -1, const std::string& link = {});
  /// A regular file, whose `size` bytes are read as they are needed.
  Result<> add(const std::string& path, const Attributes& attributes, Reader& content, int64_t size);
  /// Without this the tar gets no end marker.
  Result<> finish();

 private:
  Result<> check(ssize_t status);
  Result<> skip_hole(int64_t size);

  PieceSink send_;
  Holes holes_;
  Result<> sent_;
  archive* archive_;
};

/// A whole folder, following no link.
Result<> write_folder_tar(const std::string& folder, PieceSink send, Holes holes = Holes::fill);

}  // namespace berth
