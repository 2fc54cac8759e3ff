// SPDX-License-Identifier: Apache-2.0
#include <sys/mount.h>

#include "internal/container/mount_options.hpp"
#include "internal/container/user_mounts.hpp"
#include "support/container/oci_bundle.hpp"
#include "support/container/root.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::container {
namespace {

/// A runtime is given its mounts as paths. One that led through a volume could be changed by another workload before
/// the runtime had followed it, so each mount gets a place in the bundle.
Result<> stage(MountedRoot& root, int tree, const std::string& target, Propagation propagation = {}) {
  const std::string place = cat(root.bundle, "/mount-", root.mounts.size());
  struct stat status {};
  ::fstat(tree, &status);
  BERTH_TRY(S_ISDIR(status.st_mode) ? make_folders(place) : write_file(place, {}));
  if (::move_mount(tree, "", AT_FDCWD, place.c_str(), MOVE_MOUNT_F_EMPTY_PATH) != 0) return cannot("mount ", place);
  root.mounts.push_back({place, target, propagation});
  return {};
}

Result<> stage_from_view(MountedRoot& root, int view, const Sandbox& sandbox, const std::string& target) {
  const std::string resolved = BERTH_TRY(resolve_in_root(view, target));
  if ((resolved + '/').starts_with("/proc/")) return invalid("the target leads into /proc");
  const Fd attached = BERTH_TRY(open_in_root(view, target, O_PATH));
  const Fd tree(::open_tree(attached.get(), "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH));
  if (!tree) return cannot("copy the mount");
  const auto is_there = [&target](const auto& mount) { return clean_path(mount.target) == clean_path(target); };
  Propagation propagation{};
  for (const Bind& bind : all_binds(sandbox)) {
    if (is_there(bind)) propagation = bind.propagation;
  }
  BERTH_TRY(stage(root, tree.get(), resolved, propagation));
  root.mounts.back().is_tmpfs = std::ranges::any_of(sandbox.tmpfs, is_there);
  return {};
}

/// A link of the image's must not choose where the runtime mounts these.
Result<> make_system_folders(int view) {
  for (const char* name : {"dev", "proc", "sys"}) {
    struct stat status {};
    if (::fstatat(view, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode)) continue;
    BERTH_TRY(remove_tree(view, name));
    BERTH_TRY(make_folders_in_root(view, name));
  }
  return {};
}

Result<MountedRoot> mount_all(const ContainerPlan& plan, const std::string& bundle) {
  MountedRoot root{bundle, plan.folder};
  BERTH_TRY(make_folders(bundle));
  BERTH_TRY(make_folders(plan.folder, 0755));
  const DetachedMounts mounts = BERTH_TRY(mount_image(plan, bundle));
  if (::mount("tmpfs", bundle.c_str(), "tmpfs", MS_NOSUID | MS_NODEV, "mode=700") != 0)
    return cannot("mount a tmpfs on ", bundle);
  const std::string rootfs = bundle + "/rootfs";
  BERTH_TRY(make_folders(rootfs));
  if (::mount(plan.folder.c_str(), rootfs.c_str(), nullptr, MS_BIND, nullptr) != 0) return cannot("mount ", rootfs);

  const Fd view = BERTH_TRY(open_file(root.view, O_PATH | O_DIRECTORY));
  BERTH_TRY(make_system_folders(view.get()));
  BERTH_TRY(write_name_files(view.get(), plan.start));
  BERTH_TRY(add_container_files(view.get()));
  if (plan.shared.shm_mount) BERTH_TRY(stage(root, plan.shared.shm_mount.get(), "/dev/shm"));
  BERTH_TRY(attach_mounts(view.get(), mounts, [&](const std::string& target) {
    return stage_from_view(root, view.get(), plan.start, target);
  }));
  BERTH_TRY(make_folders_in_root(view.get(), plan.start.working_dir).within("the working folder"));
  return root;
}

}  // namespace

Result<MountedRoot> mount_root(const ContainerPlan& plan, const std::string& bundle_folder) {
  const mode_t usual = ::umask(0);
  auto root = mount_all(plan, bundle_folder);
  ::umask(usual);
  return root;
}

}  // namespace berth::container
