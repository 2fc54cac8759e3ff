// SPDX-License-Identifier: Apache-2.0
#include "internal/container/user_mounts.hpp"

#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include "internal/base64.hpp"
#include "internal/container/mount_options.hpp"
#include "support/binds.hpp"
#include "support/container/volume_seed.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::container {
namespace {

constexpr uint32_t open_to_all = 01777;

/// `name` is for errors.
Result<Fd> clone_tree(int source, const std::string& name, bool read_only, Propagation propagation = {}) {
  Fd tree(::open_tree(source, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH));
  if (!tree) return cannot("mount ", printable(name));
  constexpr std::array<uint64_t, 3> kinds{MS_PRIVATE, MS_SLAVE, MS_SHARED};
  mount_attr attributes{.attr_set = read_only ? uint64_t{MOUNT_ATTR_RDONLY} : 0,
                        .propagation = kinds.at(static_cast<size_t>(propagation))};
  if (::mount_setattr(tree.get(), "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof attributes) != 0)
    return cannot("set the options of the mount of ", printable(name));
  return tree;
}

Result<Fd> clone_path(const std::string& source, bool read_only, Propagation propagation = {}) {
  // Unlike open(), this triggers an automount.
  const Fd place(::open_tree(AT_FDCWD, source.c_str(), OPEN_TREE_CLOEXEC));
  if (!place) return cannot("mount ", printable(source));
  return clone_tree(place.get(), source, read_only, propagation);
}

Result<Fd> make_tmpfs(const Tmpfs& tmpfs, uint32_t usual_mode) {
  const TmpfsFlags flags = BERTH_TRY(flags_of(tmpfs));
  const Fd context(::fsopen("tmpfs", FSOPEN_CLOEXEC));
  StringMap options{{"source", "tmpfs"},
                    {"mode", octal(tmpfs.mode.value_or(usual_mode))},
                    {"uid", cat(tmpfs.uid)},
                    {"gid", cat(tmpfs.gid)}};
  if (tmpfs.bytes > 0) options["size"] = cat(tmpfs.bytes);
  if (tmpfs.percent > 0) options["size"] = cat(tmpfs.percent, '%');
  for (const auto& [name, value] : options) {
    if (::fsconfig(context.get(), FSCONFIG_SET_STRING, name.c_str(), value.c_str(), 0) != 0)
      return cannot("give the tmpfs its ", name);
  }
  for (const std::string& name : flags.options) {
    if (::fsconfig(context.get(), FSCONFIG_SET_FLAG, name.c_str(), nullptr, 0) != 0)
      return cannot("give the tmpfs the flag ", name);
  }
  Fd mount(::fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) == 0
               ? ::fsmount(context.get(), FSMOUNT_CLOEXEC, flags.attributes)
               : -1);
  if (!mount) return cannot("make a tmpfs");
  return mount;
}

Result<Fd> clone_volume(const VolumeMount& volume, const std::string& folder, const std::string& image_root,
                        bool seed) {
  const std::string content = cat(folder, '/', volume_content);
  if (volume.subpath.empty()) {
    if (seed) BERTH_TRY(seed_volume(folder, image_root, volume.target));
    return clone_path(content, volume.read_only);
  }
  const Fd part = BERTH_TRY(open_subpath(BERTH_TRY(open_file(content, O_PATH | O_DIRECTORY)).get(), volume.subpath));
  if (seed) BERTH_TRY(seed_folder(path_through(part.get()), image_root, volume.target));
  return clone_tree(part.get(), volume.subpath, volume.read_only);
}

/// A copy is in a tmpfs of its own, so that it never reaches the disk.
Result<Fd> place_file(const PlacedFile& file, const std::string& mount_point) {
  if (::mount("tmpfs", mount_point.c_str(), "tmpfs", MS_NOSUID | MS_NODEV, "mode=700") != 0)
    return cannot("mount a tmpfs");
  const std::string path = mount_point + "/file";
  BERTH_TRY(write_file(path, BERTH_TRY(base64_decode(file.content_b64)), file.mode & 0777));
  if (::chown(path.c_str(), file.uid, file.gid) != 0) return cannot("set the owner of ", printable(file.target));
  return clone_path(path, true);
}

bool is_regular_file(const std::string& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

struct stat status_of(int file) {
  struct stat status {};
  ::fstat(file, &status);
  return status;
}

Result<> attach(int root, int mount, const std::string& path) {
  const bool is_folder = S_ISDIR(status_of(mount).st_mode);
  const Fd point = BERTH_TRY(is_folder ? make_folders_in_root(root, path) : make_file_in_root(root, path));
  const struct stat target = status_of(point.get());
  const struct stat top = status_of(root);
  struct statfs system {};
  ::fstatfs(point.get(), &system);
  // A link in the image could otherwise aim a mount at the masks in /proc, or at the root itself.
  if (system.f_type == PROC_SUPER_MAGIC) return invalid("the target leads into /proc");
  if (target.st_dev == top.st_dev && target.st_ino == top.st_ino) return invalid("the target leads to /");
  if (S_ISDIR(target.st_mode) && !is_folder) return invalid("the target is a folder, and the source is a file");
  if (::move_mount(mount, "", point.get(), "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) != 0)
    return cannot("attach the mount");
  return {};
}

Result<> attach_tmpfs(int root, const Tmpfs& tmpfs, const std::string& path) {
  bool is_new = false;
  const Fd point = BERTH_TRY(make_folders_in_root(root, path, [&is_new](const std::string&) { is_new = true; }));
  const struct stat covered = status_of(point.get());
  // The next start of a lasting root will take its mode from this folder.
  if (is_new && covered.st_dev == status_of(root).st_dev && ::fchmodat(point.get(), ".", open_to_all, 0) != 0)
    return cannot("set the mode of ", printable(path));
  const Fd mount = BERTH_TRY(make_tmpfs(tmpfs, is_new ? open_to_all : covered.st_mode & 07777));
  return attach(root, mount.get(), path);
}

Result<> attach_one(int root, const DetachedMount& mount) {
  return mount.tmpfs != nullptr ? attach_tmpfs(root, *mount.tmpfs, mount.target)
                                : attach(root, mount.mount.get(), mount.target);
}

/// The files that name the container and its resolver stay on top.
Result<> attach_over_etc(int root, const DetachedMount& mount) {
  DetachedMounts kept;
  for (const char* path : {"/etc/hostname", "/etc/hosts", "/etc/resolv.conf"}) {
    const auto file = open_in_root(root, path, O_PATH);
    if (!file) continue;
    Fd clone = BERTH_TRY(clone_tree(file->get(), path, false));
    kept.push_back({std::move(clone), path});
  }
  BERTH_TRY(attach_one(root, mount));
  for (const DetachedMount& file : kept) {
    const auto attached = attach_one(root, file);
    if (!attached && attached.error().system_code != EROFS) return attached.error().within(file.target);
  }
  return {};
}

Result<> add(DetachedMounts& mounts, Result<Fd> made, const std::string& target) {
  mounts.push_back({BERTH_TRY(std::move(made)), cat('/', clean_path(target))});
  return {};
}

/// Adds the other kinds to the binds. Empty volumes are filled from the image only if `seed` is set.
Result<DetachedMounts> prepare_mounts(const ContainerPlan& plan, DetachedMounts mounts, const std::string& scratch,
                                      bool seed) {
  const Sandbox& sandbox = plan.start;
  for (const Bind& bind : all_binds(sandbox)) {
    if (seed && bind.seed) BERTH_TRY(seed_folder(bind.source, plan.folder, bind.target).within(printable(bind.source)));
  }
  for (const Tmpfs& tmpfs : sandbox.tmpfs) mounts.push_back({{}, cat('/', clean_path(tmpfs.target)), &tmpfs});
  for (size_t i = 0; i < sandbox.volumes.size(); ++i) {
    const VolumeMount& volume = sandbox.volumes[i];
    auto clone = clone_volume(volume, plan.volume_folders.at(i), plan.folder, seed && !volume.no_copy);
    BERTH_TRY(add(mounts, std::move(clone).within("volume ", volume.name), volume.target));
  }
  for (const PlacedFile& file : sandbox.files) {
    BERTH_TRY(add(mounts, is_regular_file(file.source) ? clone_path(file.source, true) : place_file(file, scratch),
                  file.target));
  }
  // A path sorts before those beneath it.
  std::ranges::sort(mounts, {}, &DetachedMount::target);
  return mounts;
}

}  // namespace

Result<DetachedMounts> clone_binds(const Sandbox& sandbox) {
  DetachedMounts mounts;
  for (const auto* binds : {&sandbox.binds, &sandbox.read_only_binds}) {
    for (const Bind& bind : *binds) {
      BERTH_TRY(check_propagation(bind));
      BERTH_TRY(make_bind_source(bind));
      BERTH_TRY(add(mounts, clone_path(bind.source, binds != &sandbox.binds, bind.propagation), bind.target));
    }
  }
  return mounts;
}

Result<DetachedMounts> mount_image(const ContainerPlan& plan, const std::string& scratch,
                                   decltype(&mount_lasting_overlay) mount_lasting) {
  DetachedMounts binds = BERTH_TRY(clone_binds(plan.start));
  if (plan.lasting_folder.empty()) {
    BERTH_TRY(mount_overlay(plan.folder, plan.layers));
    return prepare_mounts(plan, std::move(binds), scratch, true);
  }
  // As on Docker, only a container's first start fills its volumes. A later one would undo a change to an empty one.
  constexpr const char* seeded_mark = "seeded";
  const Fd lasting = BERTH_TRY(open_file(plan.lasting_folder, O_PATH | O_DIRECTORY));
  const bool seed = ::faccessat(lasting.get(), seeded_mark, F_OK, 0) != 0;
  BERTH_TRY(mount_lasting(plan.folder, plan.layers, plan.lasting_folder));
  DetachedMounts mounts = BERTH_TRY(prepare_mounts(plan, std::move(binds), scratch, seed));
  if (seed && ::mknodat(lasting.get(), seeded_mark, S_IFREG | 0600, 0) != 0)
    return cannot("write to ", plan.lasting_folder);
  return mounts;
}

Result<> attach_mounts(int root, const DetachedMounts& mounts,
                       const std::function<Result<>(const std::string&)>& then) {
  for (const DetachedMount& mount : mounts) {
    auto attached = mount.target == "/etc" ? attach_over_etc(root, mount) : attach_one(root, mount);
    if (attached && then) attached = then(mount.target);
    BERTH_TRY(std::move(attached).within("the mount at ", printable(mount.target)));
  }
  return {};
}

}  // namespace berth::container
