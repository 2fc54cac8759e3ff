// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/ext4.hpp"

#include <ext2fs/ext2fs.h>
#include <fts.h>
#include <sys/random.h>
#include <sys/sysmacros.h>

#include "internal/file_extents.hpp"
#include "support/attributes.hpp"
#include "support/files.hpp"
#include "support/reader.hpp"
#include "support/text.hpp"

namespace berth::vmm {
namespace {

constexpr int64_t block_bytes = 4096;
constexpr int64_t free_bytes_per_inode = 16 << 10;
constexpr blk_t journal_blocks = 16384;

Result<> checked(errcode_t code) {
  if (code == 0) return {};
  return fail(Status::failed, code < EXT2_ET_BASE ? std::strerror(static_cast<int>(code))
                                                  : cat("libext2fs failed with code ", code - EXT2_ET_BASE));
}

struct Size {
  int64_t bytes = 0;
  int64_t files = 0;
};

void measure(std::string source, Size& size) {
  const std::array<char*, 2> roots{source.data(), nullptr};
  const std::unique_ptr<FTS, int (*)(FTS*)> walk(::fts_open(roots.data(), FTS_PHYSICAL | FTS_NOCHDIR, nullptr),
                                                 ::fts_close);
  while (const FTSENT* entry = walk ? ::fts_read(walk.get()) : nullptr)
    size = {size.bytes + 2 * block_bytes + (entry->fts_info == FTS_F ? entry->fts_statp->st_size : 0), size.files + 1};
}

ext2_super_block shape_for(const Size& size, int64_t free_bytes) {
  ext2_super_block shape{};
  const int64_t inodes = size.files + free_bytes / free_bytes_per_inode + 1024;
  shape.s_rev_level = EXT2_DYNAMIC_REV;
  shape.s_log_block_size = 2;
  shape.s_inode_size = 256;
  shape.s_inodes_count = static_cast<uint32_t>(inodes);
  shape.s_blocks_count = static_cast<uint32_t>(
      (size.bytes + size.bytes / 8 + free_bytes + inodes * shape.s_inode_size) / block_bytes + 4096);
  shape.s_log_groups_per_flex = 4;
  shape.s_feature_compat = EXT2_FEATURE_COMPAT_EXT_ATTR | EXT2_FEATURE_COMPAT_DIR_INDEX;
  shape.s_feature_incompat =
      EXT2_FEATURE_INCOMPAT_FILETYPE | EXT3_FEATURE_INCOMPAT_EXTENTS | EXT4_FEATURE_INCOMPAT_FLEX_BG;
  shape.s_feature_ro_compat = EXT2_FEATURE_RO_COMPAT_SPARSE_SUPER | EXT2_FEATURE_RO_COMPAT_LARGE_FILE |
                              EXT4_FEATURE_RO_COMPAT_HUGE_FILE | EXT4_FEATURE_RO_COMPAT_GDT_CSUM |
                              EXT4_FEATURE_RO_COMPAT_DIR_NLINK | EXT4_FEATURE_RO_COMPAT_EXTRA_ISIZE;
  return shape;
}

int entry_type_of(mode_t mode) {
  const std::map<mode_t, int> types{{S_IFREG, EXT2_FT_REG_FILE}, {S_IFDIR, EXT2_FT_DIR},  {S_IFCHR, EXT2_FT_CHRDEV},
                                    {S_IFBLK, EXT2_FT_BLKDEV},   {S_IFIFO, EXT2_FT_FIFO}, {S_IFSOCK, EXT2_FT_SOCK},
                                    {S_IFLNK, EXT2_FT_SYMLINK}};
  return types.at(mode & S_IFMT);
}

/// Fills a file system that has just been initialised.
class Builder {
 public:
  Builder(ext2_filsys system, const Deadline& deadline) : system_(system), deadline_(deadline) {}

  Result<> format(bool with_journal) {
    ext2_super_block& super = *system_->super;
    if (::getrandom(super.s_uuid, sizeof super.s_uuid, 0) < 0 ||
        ::getrandom(super.s_hash_seed, sizeof super.s_hash_seed, 0) < 0)
      return cannot("get random bytes");
    super.s_def_hash_version = EXT2_HASH_HALF_MD4;
    super.s_errors = EXT2_ERRORS_RO;
    super.s_max_mnt_count = -1;
    BERTH_TRY(checked(::ext2fs_allocate_tables(system_)));
    // A new file is all zeros, so the guest need not spend its first minutes writing them.
    for (dgrp_t group = 0; group < system_->group_desc_count; ++group) {
      ::ext2fs_bg_flags_set(system_, group, EXT2_BG_INODE_ZEROED);
      ::ext2fs_group_desc_csum_set(system_, group);
    }
    BERTH_TRY(checked(::ext2fs_mkdir(system_, EXT2_ROOT_INO, EXT2_ROOT_INO, nullptr)));
    for (ext2_ino_t reserved = 1; reserved < EXT2_FIRST_INODE(&super); ++reserved) {
      if (reserved != EXT2_ROOT_INO) ::ext2fs_inode_alloc_stats2(system_, reserved, 1, 0);
    }
    BERTH_TRY(add_empty_folder("lost+found"));
    constexpr int journal_flags = EXT2_MKJOURNAL_LAZYINIT | EXT2_MKJOURNAL_NO_MNT_CHECK;
    return with_journal ? checked(::ext2fs_add_journal_inode(system_, journal_blocks, journal_flags)) : Result<>();
  }

  Result<> add_empty_folder(const std::string& name) {
    return checked(::ext2fs_mkdir(system_, EXT2_ROOT_INO, 0, name.c_str()));
  }

  Result<> copy(int folder, const std::string& source, ext2_ino_t parent, const std::string& name, int depth = 0) {
    BERTH_TRY(deadline_.pause({}));
    if (depth > max_depth) return invalid("folders are nested too deeply");
    // All else goes through this descriptor, so swapping the name for a link or a device changes nothing.
    const Fd held = BERTH_TRY(open_at(folder, source, O_PATH | O_NOFOLLOW));
    struct stat status {};
    ::fstat(held.get(), &status);
    const bool shared = !S_ISDIR(status.st_mode) && status.st_nlink > 1;
    if (const auto twin = linked_.find({status.st_dev, status.st_ino}); shared && twin != linked_.end()) {
      BERTH_TRY(change(twin->second, [](ext2_inode& inode) { ++inode.i_links_count; }));
      return link(parent, name, twin->second, status.st_mode);
    }
    const ext2_ino_t number = BERTH_TRY(make(parent, held.get(), status).within(printable(name)));
    if (shared) linked_[{status.st_dev, status.st_ino}] = number;
    BERTH_TRY(link(parent, name, number, status.st_mode));
    const Strings children = S_ISDIR(status.st_mode) ? BERTH_TRY(list_folder(held.get())) : Strings{};
    for (const std::string& child : children) BERTH_TRY(copy(held.get(), child, number, child, depth + 1));
    return describe(number, status, BERTH_TRY(read_attributes(folder, source)).xattrs);
  }

 private:
  static constexpr int max_depth = 512;

  Result<> change(ext2_ino_t number, const std::function<void(ext2_inode&)>& edit) {
    ext2_inode inode{};
    BERTH_TRY(checked(::ext2fs_read_inode(system_, number, &inode)));
    edit(inode);
    return checked(::ext2fs_write_inode(system_, number, &inode));
  }

  Result<> link(ext2_ino_t parent, const std::string& name, ext2_ino_t number, mode_t mode) {
    const auto attempt = [&] { return ::ext2fs_link(system_, parent, name.c_str(), number, entry_type_of(mode)); };
    if (const errcode_t code = attempt(); code != EXT2_ET_DIR_NO_SPACE) return checked(code);
    BERTH_TRY(checked(::ext2fs_expand_dir(system_, parent)));
    return checked(attempt());
  }

  Result<ext2_ino_t> make(ext2_ino_t parent, int held, const struct stat& status) {
    ext2_ino_t number = 0;
    BERTH_TRY(checked(::ext2fs_new_inode(system_, parent, static_cast<int>(status.st_mode), nullptr, &number)));
    if (S_ISDIR(status.st_mode)) {
      BERTH_TRY(checked(::ext2fs_mkdir(system_, parent, number, nullptr)));
      return number;
    }
    if (S_ISLNK(status.st_mode)) {
      BERTH_TRY(checked(::ext2fs_symlink(system_, parent, number, nullptr, BERTH_TRY(read_link(held, "")).c_str())));
      return number;
    }
    ::ext2fs_inode_alloc_stats2(system_, number, 1, 0);
    ext2_inode inode{.i_mode = static_cast<uint16_t>(status.st_mode), .i_links_count = 1};
    if (S_ISREG(status.st_mode)) {
      ext2_extent_handle_t extents = nullptr;  // Opening them writes an empty tree.
      BERTH_TRY(checked(::ext2fs_extent_open2(system_, number, &inode, &extents)));
      ::ext2fs_extent_free(extents);
    } else {
      inode.i_block[1] =
          (minor(status.st_rdev) & 0xff) | major(status.st_rdev) << 8 | (minor(status.st_rdev) & ~0xffU) << 12;
    }
    BERTH_TRY(checked(::ext2fs_write_new_inode(system_, number, &inode)));
    if (S_ISREG(status.st_mode))
      BERTH_TRY(fill(number, BERTH_TRY(open_file(cat("/proc/self/fd/", held), O_RDONLY)).get(), status.st_size));
    return number;
  }

  Result<> fill(ext2_ino_t number, int source, int64_t size) {
    ext2_file_t file = nullptr;
    BERTH_TRY(checked(::ext2fs_file_open(system_, number, EXT2_FILE_WRITE, &file)));
    const auto write_piece = [&](std::string_view piece) -> Result<> {
      BERTH_TRY(deadline_.pause({}));
      return checked(::ext2fs_file_write(file, piece.data(), piece.size(), nullptr));
    };
    auto written = [&]() -> Result<> {
      int64_t end = 0;
      for (const Extent& extent : BERTH_TRY(data_extents(source, size))) {
        BERTH_TRY(checked(::ext2fs_file_llseek(file, extent.offset, EXT2_SEEK_SET, nullptr)));
        BERTH_TRY(FileReader(source, extent.offset, extent.size).drain(write_piece));
        end = extent.offset + extent.size;
      }
      return end == size ? Result<>() : checked(::ext2fs_file_set_size2(file, size));
    }();
    BERTH_TRY(checked(::ext2fs_file_close(file)));
    return written;
  }

  Result<> describe(ext2_ino_t number, const struct stat& status, const StringMap& xattrs) {
    BERTH_TRY(change(number, [&status](ext2_inode& inode) {
      inode.i_mode = static_cast<uint16_t>(status.st_mode);
      inode.i_uid = static_cast<uint16_t>(status.st_uid);
      inode.i_gid = static_cast<uint16_t>(status.st_gid);
      ext2fs_set_i_uid_high(inode, status.st_uid >> 16);
      ext2fs_set_i_gid_high(inode, status.st_gid >> 16);
      inode.i_atime = inode.i_ctime = inode.i_mtime = static_cast<uint32_t>(status.st_mtime);
    }));
    if (xattrs.empty()) return {};
    ext2_xattr_handle* handle = nullptr;
    BERTH_TRY(checked(::ext2fs_xattrs_open(system_, number, &handle)));
    errcode_t code = ::ext2fs_xattrs_read(handle);
    for (const auto& [key, value] : xattrs) {
      if (code == 0 && key != "security.selinux")
        code = ::ext2fs_xattr_set(handle, key.c_str(), value.data(), value.size());
    }
    ::ext2fs_xattrs_close(&handle);
    return checked(code);
  }

  ext2_filsys system_;
  Deadline deadline_;
  std::map<std::pair<dev_t, ino_t>, ext2_ino_t> linked_;
};

Result<> build(const std::string& path, const DiskPlan& plan, const Deadline& deadline) {
  StringMap content;
  Size size{plan.durable ? journal_blocks * block_bytes : 0};
  for (const auto& [name, source] : plan.content) {
    content[name] = source.empty() ? "" : BERTH_TRY(real_path(source));
    if (!source.empty()) measure(content[name], size);
  }
  ext2_super_block shape = shape_for(size, plan.free_bytes);
  const off_t file_bytes = shape.s_blocks_count * block_bytes;
  if (::ftruncate(BERTH_TRY(open_file(path, O_WRONLY | O_CREAT | O_EXCL)).get(), file_bytes) != 0)
    return cannot("size the disk");
  ext2_filsys raw = nullptr;
  BERTH_TRY(
      checked(::ext2fs_initialize(path.c_str(), EXT2_FLAG_RW | EXT2_FLAG_64BITS, &shape, ::unix_io_manager, &raw)));
  std::unique_ptr<struct_ext2_filsys, decltype(&::ext2fs_free)> system(raw, ::ext2fs_free);
  Builder builder(raw, deadline);
  BERTH_TRY(builder.format(plan.durable));
  for (const auto& [name, source] : content) {
    const Fd folder = source.empty() ? Fd() : BERTH_TRY(open_file(parent_of(source), O_PATH));
    BERTH_TRY(folder ? builder.copy(folder.get(), base_name(source), EXT2_ROOT_INO, name)
                     : builder.add_empty_folder(name));
  }
  BERTH_TRY(checked(::ext2fs_close2(raw, plan.durable ? 0 : EXT2_FLAG_FLUSH_NO_SYNC)));
  (void)system.release();  // NOLINT(bugprone-unused-return-value): closing it has freed it.
  return {};
}

}  // namespace

Result<> write_ext4(const std::string& path, const DiskPlan& plan, const Deadline& deadline) {
  return build(path, plan, deadline).within("cannot make a disk in ", parent_of(path));
}

}  // namespace berth::vmm
