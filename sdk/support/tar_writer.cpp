// SPDX-License-Identifier: Apache-2.0
#include "support/tar_writer.hpp"

#include <archive.h>
#include <archive_entry.h>

#include "internal/file_extents.hpp"
#include "internal/tar/tree_packer.hpp"
#include "support/files.hpp"

namespace berth {
namespace {

/// libarchive would cut a sparse file's path to 100 bytes, unless it is all ASCII.
bool can_be_sparse(const std::string& path) {
  return path.size() < 100 || std::ranges::none_of(path, [](char it) { return (it & 0x80) != 0; });
}

using Entry = std::unique_ptr<archive_entry, decltype(&::archive_entry_free)>;

Entry entry_for(const std::string& path, const Attributes& attributes, int64_t size, const std::string& link) {
  Entry entry(::archive_entry_new(), ::archive_entry_free);
  ::archive_entry_copy_pathname(entry.get(), path.c_str());
  ::archive_entry_set_mode(entry.get(), attributes.mode);
  ::archive_entry_set_uid(entry.get(), attributes.uid);
  ::archive_entry_set_gid(entry.get(), attributes.gid);
  ::archive_entry_set_rdev(entry.get(), attributes.device);
  ::archive_entry_set_mtime(entry.get(), attributes.modified.tv_sec, attributes.modified.tv_nsec);
  ::archive_entry_set_size(entry.get(), size);
  const auto set_link = S_ISLNK(attributes.mode) ? ::archive_entry_copy_symlink : ::archive_entry_copy_hardlink;
  if (!link.empty()) set_link(entry.get(), link.c_str());
  for (const auto& [name, value] : attributes.xattrs)
    ::archive_entry_xattr_add_entry(entry.get(), name.c_str(), value.data(), value.size());
  return entry;
}

int write_header(archive* tar, const Entry& entry) {
  const int status = ::archive_write_header(tar, entry.get());
  // The warning is for a name that is not ASCII, which is then stored byte for byte.
  return status == ARCHIVE_WARN ? ARCHIVE_OK : status;
}

}  // namespace

Result<> write_folder_tar(const std::string& folder, PieceSink send, Holes holes) {
  const Fd root = BERTH_TRY(open_file(folder, O_PATH | O_DIRECTORY));
  TarWriter tar(std::move(send), holes);
  BERTH_TRY(TreePacker(tar).add(root.get(), ".", "."));
  return tar.finish();
}

TarWriter::TarWriter(PieceSink send, Holes holes)
    : send_(std::move(send)), holes_(holes), archive_(::archive_write_new()) {
  const auto write_piece = [](archive*, void* context, const void* data, size_t size) -> la_ssize_t {
    auto& self = *static_cast<TarWriter*>(context);
    if (self.sent_) self.sent_ = self.send_({static_cast<const char*>(data), size});
    return self.sent_ ? static_cast<la_ssize_t>(size) : -1;
  };
  ::archive_write_set_format_pax_restricted(archive_);
  ::archive_write_set_bytes_per_block(archive_, 64 << 10);
  ::archive_write_set_bytes_in_last_block(archive_, 1);
  ::archive_write_open(archive_, this, nullptr, write_piece, nullptr);
}

TarWriter::~TarWriter() {
  sent_ = Error{};  // Freeing it would otherwise end an unfinished tar as if it were whole.
  ::archive_write_free(archive_);
}

Result<> TarWriter::add(const std::string& path, const Attributes& attributes, int file, const std::string& link) {
  const off_t size = file >= 0 ? ::lseek(file, 0, SEEK_END) : 0;
  const Entry entry = entry_for(path, attributes, size, link);
  std::vector<Extent> extents{{0, size}};
  if (holes_ == Holes::keep && size > 0 && can_be_sparse(path)) extents = BERTH_TRY(data_extents(file, size));
  if (extents.empty()) extents.emplace_back();  // A file with no extent would be taken for one with no hole.
  for (const Extent& extent : extents) {
    if (extent.size < size) ::archive_entry_sparse_add_entry(entry.get(), extent.offset, extent.size);
  }
  BERTH_TRY(check(write_header(archive_, entry)));
  const auto write_piece = [this](std::string_view piece) {
    return check(::archive_write_data(archive_, piece.data(), piece.size()));
  };
  int64_t end = 0;
  for (const Extent& extent : extents) {
    BERTH_TRY(skip_hole(extent.offset - end));
    if (extent.size > 0) BERTH_TRY(FileReader(file, extent.offset, extent.size).drain(write_piece));
    end = extent.offset + extent.size;
  }
  return skip_hole(size - end);
}

Result<> TarWriter::add(const std::string& path, const Attributes& attributes, Reader& content, int64_t size) {
  BERTH_TRY(check(write_header(archive_, entry_for(path, attributes, size, {}))));
  return content.drain(
      [this](std::string_view piece) { return check(::archive_write_data(archive_, piece.data(), piece.size())); });
}

// libarchive must be given a hole's bytes, and drops them.
Result<> TarWriter::skip_hole(int64_t size) {
  static std::array<char, size_t{1} << 20> zeros;  // Not const, so that it takes no room in the program's file.
  for (; size > 0; size -= std::ssize(zeros))
    BERTH_TRY(check(::archive_write_data(archive_, zeros.data(), std::min<size_t>(size, zeros.size()))));
  return {};
}

Result<> TarWriter::finish() { return check(::archive_write_close(archive_)); }

Result<> TarWriter::check(ssize_t status) {
  if (status >= 0 || !sent_) return sent_;
  const char* cause = ::archive_error_string(archive_);
  return fail(Status::failed, "cannot write a tar: ", cause != nullptr ? cause : "");
}

}  // namespace berth
