// SPDX-License-Identifier: Apache-2.0
#include "plugins/common/system_mounts.hpp"

#include <sys/mount.h>

#include "internal/container/kernel_paths.hpp"
#include "support/files.hpp"
#include "support/namespaces.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::container {
namespace {

constexpr unsigned long inert = MS_NOSUID | MS_NODEV | MS_NOEXEC;

/// The target's parent must be the root or a mount of ours. A link that the image has there is replaced, not followed.
Result<> make_mount_point(const std::string& target) {
  struct stat status {};
  if (::lstat(target.c_str(), &status) == 0 && S_ISDIR(status.st_mode)) return {};
  if (status.st_mode != 0) ::unlink(target.c_str());
  return make_folders(target, 0755);
}

Result<> mount_shared(const SharedFd& mount, const std::string& target) {
  BERTH_TRY(make_mount_point(target));
  if (::move_mount(mount.get(), "", AT_FDCWD, target.c_str(), MOVE_MOUNT_F_EMPTY_PATH) != 0)
    return cannot("mount the shared ", target);
  return {};
}

Result<> mount_new(const char* type, const std::string& target, unsigned long flags, const std::string& options = {}) {
  BERTH_TRY(make_mount_point(target));
  if (::mount(type, target.c_str(), type, flags, options.c_str()) != 0) return cannot("mount ", type, " on ", target);
  return {};
}

Result<> mask(const char* path) {
  if (::mount("/dev/null", path, nullptr, MS_BIND, nullptr) == 0 || errno == ENOENT) return {};
  if (errno == ENOTDIR && ::mount("tmpfs", path, "tmpfs", MS_RDONLY | inert, nullptr) == 0) return {};
  return cannot("mask ", path);
}

Result<> freeze(const char* path) {
  if (::mount(path, path, nullptr, MS_BIND, nullptr) != 0 && errno == ENOENT) return {};
  if (::mount(nullptr, path, nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY | inert, nullptr) == 0) return {};
  return cannot("make ", path, " read-only");
}

Result<> make_device(int root, const DeviceNode& device) {
  const std::string folder_path = parent_of(device.path);
  const Fd folder =
      BERTH_TRY(folder_path == "/dev" ? open_file("/dev", O_PATH) : make_folders_in_root(root, folder_path));
  const std::string name = base_name(device.path);
  ::unlinkat(folder.get(), name.c_str(), 0);
  if (::mknodat(folder.get(), name.c_str(), device.mode, device.number) != 0 ||
      (device.gid != 0 && ::fchownat(folder.get(), name.c_str(), 0, device.gid, AT_SYMLINK_NOFOLLOW) != 0))
    return cannot("make the device ", device.path);
  return {};
}

Result<> mount_cgroups_v1(const Strings& hierarchies, unsigned long flags) {
  const std::string top = "/sys/fs/cgroup";
  BERTH_TRY(mount_new("tmpfs", top, inert, "mode=755"));
  for (const std::string& hierarchy : hierarchies) {
    BERTH_TRY(mount_new("cgroup", cat(top, '/', hierarchy), flags, hierarchy));
    for (const std::string& controller : split(hierarchy, ',')) {
      if (controller != hierarchy && ::symlink(hierarchy.c_str(), cat(top, '/', controller).c_str()) != 0)
        return cannot("link the cgroup controller ", controller);
    }
  }
  if (::mount(nullptr, top.c_str(), nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY | inert, nullptr) == 0) return {};
  return cannot("make ", top, " read-only");
}

}  // namespace

Result<> set_names(const StartRequest& start) {
  if (start.uts_host) return {};
  if (!start.hostname.empty() && ::sethostname(start.hostname.data(), start.hostname.size()) != 0)
    return cannot("set the host name");
  if (!start.domain_name.empty() && ::setdomainname(start.domain_name.data(), start.domain_name.size()) != 0)
    return cannot("set the domain name");
  return {};
}

Result<> mount_dev(int root, const Plan& plan) {
  BERTH_TRY(mount_new("tmpfs", "/dev", MS_NOSUID, "mode=755,size=65536k"));
  BERTH_TRY(mount_new("devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620,gid=5"));
  const int64_t shm_bytes = plan.start.shm_bytes > 0 ? plan.start.shm_bytes : default_shm_bytes;
  BERTH_TRY(plan.shared.shm_mount ? mount_shared(plan.shared.shm_mount, "/dev/shm")
                                  : mount_new("tmpfs", "/dev/shm", inert, cat("mode=1777,size=", shm_bytes)));
  if (auto queues = mount_new("mqueue", "/dev/mqueue", inert); !queues && queues.error().system_code != ENODEV)
    return queues;
  for (const auto& [link, target] : {std::pair("/dev/fd", "/proc/self/fd"), std::pair("/dev/stdin", "/proc/self/fd/0"),
                                     std::pair("/dev/stdout", "/proc/self/fd/1"),
                                     std::pair("/dev/stderr", "/proc/self/fd/2"), std::pair("/dev/ptmx", "pts/ptmx")}) {
    if (::symlink(target, link) != 0) return cannot("make ", link);
  }
  for (const DeviceNode& device : plan.devices) BERTH_TRY(make_device(root, device));
  return {};
}

Result<> mount_proc(const Plan& plan) {
  BERTH_TRY(plan.shared.proc_mount ? mount_shared(plan.shared.proc_mount, "/proc") : mount_new("proc", "/proc", inert));
  BERTH_TRY(write_sysctls(plan.start.sysctls));
  if (exists("/proc/kcore") && ::symlink("/proc/kcore", "/dev/core") != 0 && errno != EEXIST)
    return cannot("make /dev/core");
  if (plan.start.privileged) return {};
  for (const char* path : masked_in_proc) {
    BERTH_TRY(mask(path));
  }
  for (const char* path : read_only_in_proc) BERTH_TRY(freeze(path));
  return {};
}

Result<> mount_sys(const Plan& plan) {
  const unsigned long flags = plan.start.privileged ? inert : MS_RDONLY | inert;
  BERTH_TRY(mount_new("sysfs", "/sys", flags));
  for (const char* path : masked_in_sys) {
    if (!plan.start.privileged) BERTH_TRY(mask(path));
  }
  if (plan.cgroup_hierarchies.empty()) return mount_new("cgroup2", "/sys/fs/cgroup", flags);
  return mount_cgroups_v1(plan.cgroup_hierarchies, flags);
}

Result<> mount_console(int root, int terminal) {
  const Fd point = BERTH_TRY(make_file_in_root(root, "/dev/console"));
  const Fd mount(::open_tree(terminal, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH));
  if (!mount || ::move_mount(mount.get(), "", point.get(), "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) != 0)
    return cannot("make /dev/console");
  return {};
}

}  // namespace berth::container
