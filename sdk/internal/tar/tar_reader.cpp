// SPDX-License-Identifier: Apache-2.0
#include "internal/tar/tar_reader.hpp"

#include <archive.h>
#include <archive_entry.h>

#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

constexpr size_t buffer_bytes = size_t{256} << 10;

std::string text_of(const char* text) { return text != nullptr ? text : ""; }

archive* new_tar_reader() {
  archive* reader = ::archive_read_new();
  ::archive_read_support_format_tar(reader);
  ::archive_read_support_format_empty(reader);
  return reader;
}

Result<TarEntry> describe(archive_entry* raw) {
  TarEntry entry{.path = clean_path(text_of(::archive_entry_pathname(raw))),
                 .attributes = {.mode = ::archive_entry_mode(raw),
                                .uid = static_cast<uid_t>(::archive_entry_uid(raw)),
                                .gid = static_cast<gid_t>(::archive_entry_gid(raw)),
                                .device = ::archive_entry_rdev(raw),
                                .modified = {::archive_entry_mtime(raw), ::archive_entry_mtime_nsec(raw)}},
                 .size = ::archive_entry_size(raw),
                 .symlink = text_of(::archive_entry_symlink(raw))};
  for (const int64_t id : {::archive_entry_uid(raw), ::archive_entry_gid(raw)}) {
    if (id < 0 || id >= UINT32_MAX) return invalid(quote(entry.path), " has the impossible owner ", id);
  }
  if (const char* target = ::archive_entry_hardlink(raw)) entry.hardlink = clean_path(target);
  ::archive_entry_xattr_reset(raw);
  const char* name = nullptr;
  const void* value = nullptr;
  for (size_t size = 0; ::archive_entry_xattr_next(raw, &name, &value, &size) == ARCHIVE_OK;)
    entry.attributes.xattrs[name] = std::string(static_cast<const char*>(value), size);
  return entry;
}

}  // namespace

/// Lets libarchive pull from a Reader, and remembers the Reader's own error.
struct ArchiveFeed {
  Reader& source;
  std::vector<char> buffer = std::vector<char>(buffer_bytes);
  std::optional<Error> error;

  int open(archive* reader) { return ::archive_read_open(reader, this, nullptr, pull, nullptr); }

  static la_ssize_t pull(archive* /*reader*/, void* context, const void** data) {
    auto& feed = *static_cast<ArchiveFeed*>(context);
    *data = feed.buffer.data();
    const auto count = feed.source.read(feed.buffer);
    if (count) return static_cast<la_ssize_t>(*count);
    feed.error = count.error();
    return ARCHIVE_FATAL;
  }
};

TarReader::TarReader(Reader& source)
    : feed_(std::make_unique<ArchiveFeed>(ArchiveFeed{source})),
      archive_(new_tar_reader()),
      opened_(feed_->open(archive_) == ARCHIVE_OK) {}

TarReader::TarReader(int seekable_file)
    : archive_(new_tar_reader()), opened_(::archive_read_open_fd(archive_, seekable_file, 16 << 10) == ARCHIVE_OK) {}

TarReader::~TarReader() { ::archive_read_free(archive_); }

Error TarReader::last_error() const {
  if (feed_ && feed_->error) return *feed_->error;
  return invalid("the archive is not a sound tar: ", printable(text_of(::archive_error_string(archive_))));
}

Result<std::optional<TarEntry>> TarReader::next() {
  if (!opened_) return last_error();
  archive_entry* raw = nullptr;
  const int status = ::archive_read_next_header(archive_, &raw);
  if (status == ARCHIVE_EOF) return std::nullopt;
  // The warning is for a name that the C locale cannot spell, which then comes through byte for byte, as it should.
  if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return last_error();
  return BERTH_TRY(describe(raw));
}

Result<size_t> TarReader::read(std::span<char> buffer) {
  const la_ssize_t count = ::archive_read_data(archive_, buffer.data(), buffer.size());
  if (count < 0) return last_error();
  return static_cast<size_t>(count);
}

bool TarReader::saw_end_marker() const { return offset() > ::archive_read_header_position(archive_); }

int64_t TarReader::offset() const { return ::archive_filter_bytes(archive_, 0); }

Result<> TarReader::extract(int file, int64_t size) {
  int64_t written = 0;
  for (;;) {
    const void* data = nullptr;
    size_t count = 0;
    la_int64_t at = 0;
    const int status = ::archive_read_data_block(archive_, &data, &count, &at);
    if (status == ARCHIVE_EOF) break;
    if (status != ARCHIVE_OK) return last_error();
    if (at != written && ::lseek(file, at, SEEK_SET) < 0) return cannot("seek");
    BERTH_TRY(write_all(file, {static_cast<const char*>(data), count}));
    if (count > 0) written = at + static_cast<int64_t>(count);
  }
  if (written < size && ::ftruncate(file, size) != 0) return cannot("extend the file");
  return {};
}

Result<> read_unpacked(Reader& source, const PieceSink& take) {
  ArchiveFeed feed{source};
  const std::unique_ptr<archive, decltype(&::archive_read_free)> reader(::archive_read_new(), ::archive_read_free);
  for (const auto support :
       {::archive_read_support_filter_gzip, ::archive_read_support_filter_zstd, ::archive_read_support_filter_xz,
        ::archive_read_support_filter_bzip2, ::archive_read_support_format_raw, ::archive_read_support_format_empty}) {
    support(reader.get());
  }
  archive_entry* only = nullptr;
  int status = feed.open(reader.get());
  if (status == ARCHIVE_OK) status = ::archive_read_next_header(reader.get(), &only);
  while (status == ARCHIVE_OK) {
    const void* data = nullptr;
    size_t count = 0;
    la_int64_t at = 0;
    status = ::archive_read_data_block(reader.get(), &data, &count, &at);
    if (status == ARCHIVE_OK) BERTH_TRY(take({static_cast<const char*>(data), count}));
  }
  if (feed.error) return *feed.error;
  if (status == ARCHIVE_EOF) return {};
  return invalid("the archive cannot be decompressed: ", printable(text_of(::archive_error_string(reader.get()))));
}

}  // namespace berth
