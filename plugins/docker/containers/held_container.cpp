// SPDX-License-Identifier: Apache-2.0
#include "plugins/docker/containers/held_container.hpp"

#include <linux/magic.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include <future>

#include "internal/container/mount_options.hpp"
#include "internal/container/user_mounts.hpp"
#include "internal/tree_copy.hpp"
#include "plugins/common/system_mounts.hpp"
#include "plugins/docker/containers/container_config.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::docker {
namespace {

bool is_folder(int file) {
  struct stat status {};
  return ::fstat(file, &status) == 0 && S_ISDIR(status.st_mode);
}

bool is_tmpfs(int folder) {
  struct statfs system {};
  return ::fstatfs(folder, &system) == 0 && system.f_type == TMPFS_MAGIC;
}

/// For a thread that ends afterwards. Paths still lead to the node's files.
Result<> join_namespaces(const Hello& hello) {
  const Fd home = BERTH_TRY(open_file("/", O_PATH | O_DIRECTORY));
  if (::unshare(CLONE_FS) != 0 || ::setns(hello.uts_namespace.get(), CLONE_NEWUTS) != 0 ||
      ::setns(hello.mount_namespace.get(), CLONE_NEWNS) != 0 || ::fchdir(home.get()) != 0 || ::chroot(".") != 0)
    return cannot("enter the container");
  return {};
}

Result<Fd> clone_mount(int place, unsigned flags, mount_attr attributes) {
  Fd clone(::open_tree(place, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | flags));
  if (!clone || ::mount_setattr(clone.get(), "", AT_EMPTY_PATH, &attributes, sizeof attributes) != 0)
    return cannot("copy a mount");
  return clone;
}

/// As Docker does, an empty folder takes the content of the image's. This takes no lock on the folder, which a workload
/// could hold for ever.
Result<> seed_subpath(int subpath, int bare_root, const std::string& target) {
  static std::mutex seeding;
  const auto source = open_in_root(bare_root, target, O_PATH | O_DIRECTORY);
  if (!source || !is_folder(subpath)) return {};
  const std::lock_guard lock(seeding);
  return BERTH_TRY(list_folder(subpath)).empty() ? copy_tree(source->get(), subpath) : Result<>();
}

/// The engine has mounted the whole volume aside. A path that it was given could be swapped for a link before it used
/// it, whereas this mounts the very file that was checked.
Result<Fd> cut_out_subpath(const HeldContainer& held, size_t index, int bare_root) {
  const VolumeMount& volume = held.request.volumes[index];
  const int root = held.hello.root.get();
  const Fd whole = BERTH_TRY(open_in_root(root, cat(sockets_path, '/', whole_volume_name(index)), O_PATH));
  const Fd subpath = BERTH_TRY(container::open_subpath(whole.get(), volume.subpath));
  if (held.first_run && !volume.no_copy) BERTH_TRY(seed_subpath(subpath.get(), bare_root, volume.target));
  Fd mount = BERTH_TRY(clone_mount(subpath.get(), 0, {.attr_set = volume.read_only ? MOUNT_ATTR_RDONLY : 0U}));
  if (::umount2(path_through(whole.get()).c_str(), MNT_DETACH) != 0) return cannot("hide the rest of the volume");
  // A read-only root could not take its mount point later.
  if (held.request.read_only_root)
    (void)(is_folder(mount.get()) ? make_folders_in_root(bare_root, volume.target)
                                  : make_file_in_root(bare_root, volume.target));
  return mount;
}

Result<> mount_subpaths(const HeldContainer& held, int bare_root) {
  const int root = held.hello.root.get();
  std::vector<container::DetachedMount> mounts;
  Strings covered;
  for (size_t index = 0; index < held.request.volumes.size(); ++index) {
    const VolumeMount& volume = held.request.volumes[index];
    if (volume.subpath.empty()) continue;
    Fd mount = BERTH_TRY(cut_out_subpath(held, index, bare_root).within("volume ", volume.name));
    mounts.push_back({std::move(mount), cat('/', clean_path(volume.target))});
    covered.push_back(mounts.back().target + '/');
  }
  // The engine's mounts that these will hide go on top again.
  for (const std::string& written : held.mount_targets) {
    const std::string target = cat('/', clean_path(written));
    if (std::ranges::none_of(covered, [&](const std::string& it) { return target.starts_with(it); })) continue;
    Fd mount = BERTH_TRY(clone_mount(BERTH_TRY(open_in_root(root, target, O_PATH)).get(), AT_RECURSIVE, {}));
    mounts.push_back({std::move(mount), target});
  }
  std::ranges::sort(mounts, {}, &container::DetachedMount::target);
  return container::attach_mounts(root, mounts);
}

/// runc before 1.1.8 gives a tmpfs the mode of the image's folder, whatever was asked for.
Result<> set_tmpfs_modes(int root, const std::vector<Tmpfs>& mounts) {
  for (const Tmpfs& tmpfs : mounts) {
    if (!tmpfs.mode) continue;
    const Fd folder = BERTH_TRY(open_in_root(root, tmpfs.target, O_RDONLY | O_DIRECTORY));
    if (is_tmpfs(folder.get()) && ::fchmod(folder.get(), *tmpfs.mode) != 0 && errno != EROFS)
      return cannot("set the mode of ", printable(tmpfs.target));
  }
  return {};
}

/// Where the image has no folder, runc makes one with mode 0755, and at the next run the tmpfs would take that.
Result<> keep_tmpfs_modes(int root, int bare_root, const std::vector<Tmpfs>& mounts) {
  for (const Tmpfs& tmpfs : mounts) {
    const auto mounted = open_in_root(root, tmpfs.target, O_PATH | O_DIRECTORY);
    const auto beneath = open_in_root(bare_root, tmpfs.target, O_RDONLY | O_DIRECTORY);
    struct stat status {};
    if (tmpfs.mode || !mounted || !beneath || !is_tmpfs(mounted->get()) || ::fstat(mounted->get(), &status) != 0)
      continue;
    if (::fchmod(beneath->get(), status.st_mode & 07777) != 0)
      return cannot("set the mode of ", printable(tmpfs.target));
  }
  return {};
}

}  // namespace

Result<> complete(const HeldContainer& held) {
  const StartRequest& request = held.request;
  const int root = held.hello.root.get();
  BERTH_TRY(set_tmpfs_modes(root, request.tmpfs));
  const bool names = !request.network_of.empty() && !request.uts_host;
  const bool modes = held.first_run && !request.lasting_root.empty() && !request.tmpfs.empty();
  if (!names && !modes && !has_subpaths(request)) return {};
  const auto inside = [&]() -> Result<> {
    BERTH_TRY(join_namespaces(held.hello));
    // The engine gives it the names of the container whose network it shares.
    if (names) BERTH_TRY(container::set_names(request));
    // Writable, and with nothing mounted over its folders.
    const Fd bare_root = BERTH_TRY(clone_mount(root, 0, {.attr_clr = MOUNT_ATTR_RDONLY}));
    if (modes) BERTH_TRY(keep_tmpfs_modes(root, bare_root.get(), request.tmpfs));
    return mount_subpaths(held, bare_root.get());
  };
  return std::async(std::launch::async, inside).get();
}

}  // namespace berth::docker
