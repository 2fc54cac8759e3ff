// SPDX-License-Identifier: Apache-2.0
#include "core/store/disk.hpp"

#include <fts.h>

#include <set>

#include <sys/statvfs.h>

#include "core/model/settings/node_config.hpp"
#include "core/model/syntax/names.hpp"
#include "core/model/syntax/units.hpp"
#include "support/files.hpp"

namespace berth::store {
namespace {

constexpr size_t bytes_between_checks = size_t{1} << 20;
constexpr off_t reserve_bytes = off_t{4} << 20;
/// Small, since whatever filled the disk may take what is left of each.
constexpr off_t slice_bytes = off_t{32} << 10;

}  // namespace

std::string nearest_existing(std::string path) {
  while (!exists(path)) path = parent_of(path);
  return path;
}

Result<DiskSpace> disk_space(const std::string& path) {
  struct statvfs disk {};
  if (::statvfs(path.c_str(), &disk) != 0) return cannot("examine ", path);
  const auto bytes = [&disk](fsblkcnt_t blocks) { return static_cast<int64_t>(blocks * disk.f_frsize); };
  // Some file systems have no fixed number of files.
  const int64_t files = disk.f_files > 0 ? std::min<fsfilcnt_t>(disk.f_favail, INT64_MAX) : INT64_MAX;
  return DiskSpace{bytes(disk.f_blocks), bytes(disk.f_bavail), files, (disk.f_flag & ST_RDONLY) != 0};
}

Result<> check_disk(const std::string& path) {
  const DiskSpace disk = BERTH_TRY(disk_space(path));
  if (!disk.is_full()) return {};
  return fail(Status::unavailable, "the disk of the data folder is full: it has room for only ",
              disk.free_files < least_free_files ? cat(disk.free_files, " more files") : format_bytes(disk.free_bytes),
              "; remove what is not needed, as with `berth image rm`");
}

bool is_short_of_room(const std::string& path, const DiskConfig& config) {
  const DiskSpace disk = disk_space(path).value_or({});
  const int64_t wanted = std::max(config.below_bytes, disk.total_bytes / 100 * config.below_percent);
  return disk.total_bytes > 0 && wanted > 0 && (disk.free_bytes < wanted || disk.is_full());
}

Result<> DiskWatch::before_writing(size_t bytes) {
  if (bytes <= allowed_) {
    allowed_ -= bytes;
    return {};
  }
  allowed_ = bytes_between_checks;
  return check_disk(folder_);
}

int64_t room_taken_by(std::string path) {
  const std::array<char*, 2> roots{path.data(), nullptr};
  const std::unique_ptr<FTS, decltype(&::fts_close)> walk(::fts_open(roots.data(), FTS_PHYSICAL | FTS_NOCHDIR, nullptr),
                                                          ::fts_close);
  std::set<ino_t> linked;
  int64_t bytes = 0;
  while (const FTSENT* entry = walk ? ::fts_read(walk.get()) : nullptr) {
    if (entry->fts_info != FTS_F && entry->fts_info != FTS_DP) continue;
    const struct stat& status = *entry->fts_statp;
    if (status.st_nlink == 1 || linked.insert(status.st_ino).second) bytes += status.st_blocks * S_BLKSIZE;
  }
  return bytes;
}

Result<Fd> spool(const std::string& folder, const std::function<Result<>(const PieceSink&)>& write) {
  DiskWatch disk(folder);
  BERTH_TRY(disk.before_writing(1));  // Making the file needs room too.
  const std::string path = cat(folder, '/', new_id());
  Fd file = BERTH_TRY(open_file(path, O_RDWR | O_CREAT | O_EXCL));
  ::unlink(path.c_str());
  BERTH_TRY(write([&](std::string_view piece) -> Result<> {
    BERTH_TRY(disk.before_writing(piece.size()));
    return write_all(file.get(), piece);
  }));
  return file;
}

void DiskReserve::refill() {
  if (whole_ || !check_disk(parent_of(path_))) return;
  const auto file = open_file(path_, O_WRONLY | O_CREAT);
  if (!file) return;
  // btrfs frees an extent only when none of it is in use, so each slice is one of its own.
  off_t held = 0;
  while (held < reserve_bytes && ::fallocate(file->get(), 0, held, slice_bytes) == 0) held += slice_bytes;
  // Where blocks cannot be set aside, as on ZFS, there is no reserve.
  whole_ = held == reserve_bytes || errno == EOPNOTSUPP;
}

bool DiskReserve::give_way() {
  whole_ = false;
  const auto file = open_file(path_, O_WRONLY);
  const off_t size = file ? ::lseek(file->get(), 0, SEEK_END) : 0;
  // Freed blocks can be used again only once the file system's journal says that they are free.
  return size > 0 && ::ftruncate(file->get(), std::max<off_t>(size - slice_bytes, 0)) == 0 && ::fsync(file->get()) == 0;
}

}  // namespace berth::store
