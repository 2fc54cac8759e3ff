// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "support/attributes.hpp"
#include "support/reader.hpp"

struct archive;

namespace berth {

struct TarEntry {
  std::string path;  ///< As clean_path() gives it.
  Attributes attributes;
  int64_t size = 0;
  std::string symlink;
  std::optional<std::string> hardlink;
};

struct ArchiveFeed;

/// Reads a tar through libarchive. As a Reader it gives the current entry's content.
class TarReader : public Reader {
 public:
  explicit TarReader(Reader& source);
  /// Skips over entries' contents without reading them.
  explicit TarReader(int seekable_file);
  ~TarReader() override;
  TarReader(const TarReader&) = delete;
  TarReader& operator=(const TarReader&) = delete;

  Result<std::optional<TarEntry>> next();
  Result<size_t> read(std::span<char> buffer) override;
  /// Once next() has given nothing: whether that was at an end marker, and not merely at the end of the input.
  [[nodiscard]] bool saw_end_marker() const;
  /// Where the current entry's content begins in the tar.
  [[nodiscard]] int64_t offset() const;
  /// Writes the current entry's content, keeping its holes.
  Result<> extract(int file, int64_t size);

 private:
  [[nodiscard]] Error last_error() const;

  std::unique_ptr<ArchiveFeed> feed_;
  archive* archive_;
  bool opened_;
};

/// Passes `source` on, undoing whichever of gzip, zstd, xz and bzip2 it is packed with.
Result<> read_unpacked(Reader& source, const PieceSink& take);

}  // namespace berth
