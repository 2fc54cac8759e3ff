#include "support/container/user_mounts.hpp"

#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include "support/base64.hpp"
#include "support/binds.hpp"
#include "support/container/volume_seed.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::container {
namespace {

Result<Fd> clone_tree(const std::string& source, bool read_only) {
  Fd tree(::open_tree(AT_FDCWD, source.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE));
  if (!tree) return cannot("mount ", printable(source));
  mount_attr attributes{.attr_set = MOUNT_ATTR_RDONLY};
  if (read_only && ::mount_setattr(tree.get(), "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof attributes) != 0) {
    return cannot("make ", printable(source), " read-only");
  }
  return tree;
}

std::string octal(uint32_t number) { return (number >= 8 ? octal(number / 8) : "") + cat(number % 8); }

Result<Fd> make_tmpfs(const Tmpfs& tmpfs) {
  const Fd context(::fsopen("tmpfs", FSOPEN_CLOEXEC));
  StringMap options{{"source", "tmpfs"},
                    {"mode", octal(tmpfs.mode.value_or(01777))},
                    {"uid", cat(tmpfs.uid)},
                    {"gid", cat(tmpfs.gid)}};
  if (tmpfs.bytes > 0) options["size"] = cat(tmpfs.bytes);
  for (const auto& [name, value] : options) {
    if (::fsconfig(context.get(), FSCONFIG_SET_STRING, name.c_str(), value.c_str(), 0) != 0) {
      return cannot("give the tmpfs at ", printable(tmpfs.target), " its ", name);
    }
  }
  const unsigned flags = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | (tmpfs.executable ? 0 : MOUNT_ATTR_NOEXEC);
  Fd mount(::fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) == 0
               ? ::fsmount(context.get(), FSMOUNT_CLOEXEC, flags)
               : -1);
  if (!mount) return cannot("make a tmpfs for ", printable(tmpfs.target));
  return mount;
}

Result<Fd> clone_bind(const Bind& bind, bool read_only) {
  BERTH_TRY(make_bind_source(bind));
  return clone_tree(bind.source, read_only);
}

Result<Fd> clone_volume(const Plan& plan, size_t index) {
  const VolumeMount& volume = plan.start.volumes.at(index);
  const std::string& folder = plan.volume_folders.at(index);
  if (!volume.no_copy) BERTH_TRY(seed_volume(folder, plan.folder, volume.target).within("volume ", volume.name));
  return clone_tree(cat(folder, '/', volume_content), volume.read_only);
}

/// In a tmpfs of its own, so that it never reaches the disk. The mount point is left behind with the old root.
Result<Fd> place_file(const PlacedFile& file, const std::string& mount_point) {
  if (::mount("tmpfs", mount_point.c_str(), "tmpfs", MS_NOSUID | MS_NODEV, "mode=700") != 0)
    return cannot("mount a tmpfs");
  const std::string path = mount_point + "/file";
  BERTH_TRY(write_file(path, BERTH_TRY(base64_decode(file.content_b64)), file.mode & 0777));
  if (::chown(path.c_str(), file.uid, file.gid) != 0) return cannot("set the owner of ", printable(file.target));
  return clone_tree(path, true);
}

Result<> attach(int root, const DetachedMount& mount) {
  struct stat source {};
  struct stat target {};
  struct stat top {};
  struct statfs system {};
  ::fstat(mount.mount.get(), &source);
  const Fd point = BERTH_TRY(S_ISDIR(source.st_mode) ? make_folders_in_root(root, mount.target)
                                                     : make_file_in_root(root, mount.target));
  ::fstat(point.get(), &target);
  ::fstat(root, &top);
  ::fstatfs(point.get(), &system);
  // A link in the image could otherwise aim a mount at the masks in /proc, or at the root itself.
  if (system.f_type == PROC_SUPER_MAGIC) return invalid("it leads into /proc");
  if (target.st_dev == top.st_dev && target.st_ino == top.st_ino) return invalid("it leads to /");
  if (S_ISDIR(target.st_mode) && !S_ISDIR(source.st_mode)) return invalid("it is a folder, and the source is a file");
  if (::move_mount(mount.mount.get(), "", point.get(), "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) != 0) {
    return cannot("attach it");
  }
  return {};
}

}  // namespace

Result<std::vector<DetachedMount>> prepare_mounts(const Plan& plan) {
  const Sandbox& sandbox = plan.start;
  std::vector<DetachedMount> mounts;
  const auto add = [&mounts](Result<Fd> made, const std::string& target) -> Result<> {
    if (!made) return made.error();
    mounts.push_back({made.take(), cat('/', clean_path(target))});
    return {};
  };
  for (const Bind& bind : sandbox.binds) BERTH_TRY(add(clone_bind(bind, false), bind.target));
  for (const Bind& bind : sandbox.read_only_binds) BERTH_TRY(add(clone_bind(bind, true), bind.target));
  for (const Tmpfs& tmpfs : sandbox.tmpfs) BERTH_TRY(add(make_tmpfs(tmpfs), tmpfs.target));
  for (size_t i = 0; i < sandbox.volumes.size(); ++i) BERTH_TRY(add(clone_volume(plan, i), sandbox.volumes[i].target));
  for (const PlacedFile& file : sandbox.files) BERTH_TRY(add(place_file(file, "/dev"), file.target));
  // A path sorts before those beneath it.
  std::sort(mounts.begin(), mounts.end(), [](const auto& a, const auto& b) { return a.target < b.target; });
  return mounts;
}

Result<> attach_mounts(int root, const std::vector<DetachedMount>& mounts) {
  for (const DetachedMount& mount : mounts)
    BERTH_TRY(attach(root, mount).within("the mount at ", printable(mount.target)));
  return {};
}

}  // namespace berth::container
