// SPDX-License-Identifier: Apache-2.0
#include "internal/tar/tree_unpacker.hpp"

#include <sys/random.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "internal/tar/tar_reader.hpp"
#include "internal/tar/tree_packer.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

Result<> check_writable(int folder) {
  struct statvfs system {};
  if (::fstatvfs(folder, &system) == 0 && (system.f_flag & ST_RDONLY) != 0) return invalid("the folder is read-only");
  return is_kernel_file(folder) ? invalid("the folder is the kernel's own") : Result<>();
}

/// The kernel lets a mount point of another namespace be removed, and takes the mount away with it.
Result<> check_no_mounts(int folder, const std::string& name, int depth = 0) {
  constexpr int deepest = PATH_MAX / 2;
  struct statx status {};
  if (::statx(folder, name.c_str(), AT_SYMLINK_NOFOLLOW, STATX_TYPE, &status) != 0) return {};
  if ((status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0)
    return invalid(quote(name), " is a mount point, and cannot be replaced");
  if (!S_ISDIR(status.stx_mode)) return {};
  if (depth > deepest) return invalid("the folder is too deep to be replaced");
  const Fd held = BERTH_TRY(open_at(folder, name, O_PATH | O_DIRECTORY | O_NOFOLLOW));
  for (const std::string& child : BERTH_TRY(list_folder(held.get())))
    BERTH_TRY(check_no_mounts(held.get(), child, depth + 1));
  return {};
}

/// Through its descriptor, since its name may have become a link to a file of the node's.
Result<> set_attributes(int file, const Attributes& attributes) {
  const bool is_open = S_ISREG(attributes.mode);  // Anything else has only O_PATH.
  const std::string path = cat("/proc/self/fd/", file);
  const mode_t mode = attributes.mode & 07777;
  if (::fchownat(file, "", attributes.uid, attributes.gid, AT_EMPTY_PATH) != 0) return cannot("set its owner");
  if (!S_ISLNK(attributes.mode) && (is_open ? ::fchmod(file, mode) : ::chmod(path.c_str(), mode)) != 0)
    return cannot("set its mode");
  for (const auto& [key, value] : attributes.xattrs) {
    if (key.starts_with("trusted.overlay.") || key == "security.selinux") continue;
    if (::setxattr(path.c_str(), key.c_str(), value.data(), value.size(), 0) == 0) continue;
    if (key == "security.capability" || (errno != ENOTSUP && errno != EPERM)) return cannot("set ", printable(key));
  }
  const std::array<timespec, 2> times{attributes.modified, attributes.modified};
  if ((is_open ? ::futimens(file, times.data()) : ::utimensat(AT_FDCWD, path.c_str(), times.data(), 0)) != 0)
    return cannot("set its time");
  return {};
}

std::string temporary_name() {
  uint64_t number = 0;
  (void)!::getrandom(&number, sizeof number, 0);
  return cat(".berth-", number);
}

class TreeUnpacker {
 public:
  TreeUnpacker(Reader& source, int root, std::string folder, UnpackOptions options)
      : tar_(source), root_(root), folder_(std::move(folder)), options_(std::move(options)) {}

  Result<> run() {
    while (auto entry = BERTH_TRY(tar_.next())) {
      if (entry->path.empty()) continue;  // The destination keeps its own owner and mode.
      if (options_.owner)
        std::tie(entry->attributes.uid, entry->attributes.gid) = std::tie(options_.owner->uid, options_.owner->gid);
      BERTH_TRY(add(*entry).within(quote(entry->path)));
    }
    // Last, because every change inside a folder moves its time.
    for (const auto& [path, time] : folder_times_) {
      const std::array<timespec, 2> times{time, time};
      if (const auto folder = open_in_root(root_, in_root(path), O_PATH | O_DIRECTORY | O_NOFOLLOW))
        ::utimensat(folder->get(), ".", times.data(), 0);
    }
    return {};
  }

 private:
  [[nodiscard]] std::string in_root(const std::string& path) const { return cat(folder_, '/', path); }

  /// Neighbours in a tar mostly share a parent, which stays open.
  Result<> enter(const std::string& path) {
    if (path == parent_path_) return {};
    auto found = open_in_root(root_, in_root(path), O_PATH | O_DIRECTORY);
    if (!found && found.error().system_code == ENOENT) found = make_folders_in_root(root_, in_root(path));
    parent_ = BERTH_TRY(std::move(found));
    parent_path_ = path;
    return is_kernel_file(parent_.get()) ? invalid("its folder is the kernel's own") : Result<>();
  }

  Result<> add(const TarEntry& entry) {
    BERTH_TRY(enter(parent_of(entry.path)));
    const std::string name = base_name(entry.path);
    const bool is_folder = S_ISDIR(entry.attributes.mode) && !entry.hardlink;
    if (is_folder) folder_times_.emplace_back(entry.path, entry.attributes.modified);
    struct stat old {};
    if (::fstatat(parent_.get(), name.c_str(), &old, AT_SYMLINK_NOFOLLOW) != 0) return make(entry, name);
    if (is_folder && S_ISDIR(old.st_mode)) return finish_node(entry, name);
    if (is_folder != S_ISDIR(old.st_mode) && options_.keep_types)
      return invalid(is_folder ? "a folder would replace what is not one"
                               : "a folder would be replaced by what is not one");
    BERTH_TRY(check_no_mounts(parent_.get(), name));

    const std::string temporary = temporary_name();
    auto made = make(entry, temporary);
    if (made && is_folder != S_ISDIR(old.st_mode)) made = remove_tree(parent_.get(), name);
    if (made && ::renameat(parent_.get(), temporary.c_str(), parent_.get(), name.c_str()) != 0)
      made = cannot("replace it");
    // Also after a success, since renaming one link of a file to another does nothing.
    if (!made || entry.hardlink) (void)remove_tree(parent_.get(), temporary);
    if (!S_ISREG(old.st_mode)) parent_path_.clear();  // The way to the parent may have led through this.
    return made;
  }

  Result<> make(const TarEntry& entry, const std::string& name) {
    if (entry.hardlink) {
      const Fd from = BERTH_TRY(open_in_root(root_, in_root(parent_of(*entry.hardlink)), O_PATH | O_DIRECTORY));
      if (::linkat(from.get(), base_name(*entry.hardlink).c_str(), parent_.get(), name.c_str(), 0) == 0) return {};
      return cannot("link to ", quote(*entry.hardlink));
    }
    if (!S_ISREG(entry.attributes.mode)) {
      BERTH_TRY(make_node(parent_.get(), name, entry.attributes, entry.symlink));
      return finish_node(entry, name);
    }
    const Fd file = BERTH_TRY(open_at(parent_.get(), name, O_WRONLY | O_CREAT | O_EXCL));
    auto written = tar_.extract(file.get(), entry.size);
    if (written) return set_attributes(file.get(), entry.attributes);
    ::unlinkat(parent_.get(), name.c_str(), 0);
    return written;
  }

  Result<> finish_node(const TarEntry& entry, const std::string& name) const {
    const Fd node = BERTH_TRY(open_at(parent_.get(), name, O_PATH | O_NOFOLLOW));
    struct stat status {};
    if (::fstat(node.get(), &status) != 0 || (status.st_mode & S_IFMT) != (entry.attributes.mode & S_IFMT))
      return fail(Status::conflict, "the container replaced it meanwhile");
    return is_kernel_file(node.get()) ? Result<>() : set_attributes(node.get(), entry.attributes);
  }

  TarReader tar_;
  int root_;
  std::string folder_;
  UnpackOptions options_;
  Fd parent_;
  std::string parent_path_;
  std::vector<std::pair<std::string, timespec>> folder_times_;
};

}  // namespace

Result<> unpack_over(Reader& tar, int root, const std::string& folder, const UnpackOptions& options) {
  const auto destination = open_in_root(root, folder, O_PATH | O_DIRECTORY);
  if (!destination) {
    const int code = destination.error().system_code;
    if (code == ENOENT) return fail(Status::not_found, "the container has no folder ", quote(folder));
    return code == ENOTDIR || code == ELOOP ? invalid(quote(folder), " is not a folder") : destination.error();
  }
  BERTH_TRY(check_writable(destination->get()).within("cannot write to ", quote(folder)));
  auto unpacked = TreeUnpacker(tar, root, folder, options).run();
  constexpr std::array misfits{EROFS, ENOTDIR, ENOENT, ELOOP, EXDEV, ENAMETOOLONG};
  if (!unpacked && contains(misfits, unpacked.error().system_code)) return invalid(unpacked.error().message);
  return unpacked;
}

}  // namespace berth
