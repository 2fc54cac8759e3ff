// SPDX-License-Identifier: Apache-2.0
#include "internal/container/root_view.hpp"

#include <linux/magic.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include <future>

#include "internal/container/user_mounts.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::container {
namespace {

/// On a thread whose root, working folder, umask and mount namespace are its own to change.
Result<Fd> on_own_thread(const std::function<Result<Fd>()>& work) {
  const auto apart = [&work] { return ::unshare(CLONE_FS) == 0 ? work() : cannot("give a thread its own root"); };
  return std::async(std::launch::async, apart).get();
}

Result<Fd> copy_mounts(const std::string& path, bool recursive) {
  Fd tree(::open_tree(AT_FDCWD, path.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | (recursive ? AT_RECURSIVE : 0)));
  if (!tree) return cannot("copy the container's mounts");
  return tree;
}

Result<Fd> assemble(const ContainerPlan& plan, const std::string& scratch, bool with_mounts) {
  for (const std::string& folder : {plan.folder, scratch}) BERTH_TRY(make_folders(folder, 0755));
  if (!with_mounts) {
    BERTH_TRY(plan.lasting_folder.empty()
                  ? mount_overlay(plan.folder, plan.layers)
                  : mount_lasting_overlay_unsynced(plan.folder, plan.layers, plan.lasting_folder));
    return copy_mounts(plan.folder, false);
  }
  const DetachedMounts mounts = BERTH_TRY(mount_image(plan, scratch, mount_lasting_overlay_unsynced));
  const Fd root = BERTH_TRY(open_file(plan.folder, O_PATH | O_DIRECTORY));
  std::vector<Fd> in_memory;
  BERTH_TRY(attach_mounts(root.get(), mounts, [&](const std::string& target) -> Result<> {
    const auto is_there = [&](const DetachedMount& it) { return it.tmpfs != nullptr && it.target == target; };
    if (std::ranges::any_of(mounts, is_there)) in_memory.push_back(BERTH_TRY(open_in_root(root.get(), target, O_PATH)));
    return {};
  }));
  (void)make_folders_in_root(root.get(), plan.start.working_dir);  // If it cannot be made, a start says so.
  // No instance would ever see what was written to these.
  for (const Fd& tmpfs : in_memory) BERTH_TRY(make_view_read_only(tmpfs.get()));
  return copy_mounts(plan.folder, true);
}

}  // namespace

Result<Fd> view_stopped(ContainerPlan plan, bool with_mounts) {
  for (auto* binds : {&plan.start.binds, &plan.start.read_only_binds}) {
    for (Bind& bind : *binds) bind.propagation = Propagation::none;
  }
  const std::string top = std::exchange(plan.folder, plan.folder + "/root");
  return on_own_thread([&]() -> Result<Fd> {
    ::umask(0);
    if (::unshare(CLONE_NEWNS) != 0 || ::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0)
      return cannot("make a mount namespace");
    if (::mount("tmpfs", top.c_str(), "tmpfs", 0, "mode=700") != 0) return cannot("mount a tmpfs on ", top);
    auto tree = assemble(plan, top + "/scratch", with_mounts);
    // The namespace ends some time after the thread, and must not keep the root mounted until then.
    ::umount2(top.c_str(), MNT_DETACH);
    return tree;
  });
}

Result<Fd> view_running(int mounts, const std::string& path, bool with_mounts) {
  struct stat node_root {};
  ::stat("/", &node_root);
  return on_own_thread([&]() -> Result<Fd> {
    const Fd home = BERTH_TRY(open_file("/proc/thread-self/ns/mnt", O_RDONLY));
    if (::setns(mounts, CLONE_NEWNS) != 0)
      return errno == ESRCH ? fail(Status::conflict, "the instance has ended") : cannot("enter the container");
    auto tree = copy_mounts(path, with_mounts);
    ::setns(home.get(), CLONE_NEWNS);  // Likewise.
    struct stat top {};
    struct statfs system {};
    if (tree && (::fstat(tree->get(), &top) != 0 || ::fstatfs(tree->get(), &system) != 0 ||
                 system.f_type != OVERLAYFS_SUPER_MAGIC || top.st_dev == node_root.st_dev))
      return fail(Status::conflict, "the instance is not in its root");
    return tree;
  });
}

Result<> make_view_read_only(int view) {
  mount_attr attributes{.attr_set = MOUNT_ATTR_RDONLY};
  if (::mount_setattr(view, "", AT_EMPTY_PATH, &attributes, sizeof attributes) == 0) return {};
  return cannot("make a mount read-only");
}

}  // namespace berth::container
