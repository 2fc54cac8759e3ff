// SPDX-License-Identifier: Apache-2.0
#include "support/container/root.hpp"

#include <sys/file.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include "support/files.hpp"
#include "support/launch.hpp"
#include "support/rooted.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace berth::container {
namespace {

/// Whatever the kernel's defaults, each change is then whole in the upper layer, from where root.diff reads it.
constexpr std::string_view whole_changes = ",redirect_dir=off,metacopy=off";

Result<> mount_layers(const std::string& folder, const Strings& layers, const std::string& writable_folder,
                      std::string_view more_options, const char* work_name = "work") {
  // Not private: a launcher that stays in this namespace would keep busy whatever the node unmounts.
  if (::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0) return cannot("keep mounts from the node");
  // Folders are named by descriptor. That fits 500 layers in the page that mount() takes, needs no escaping, and keeps
  // the node's paths out of the container's /proc/mounts.
  std::vector<Fd> held;
  const auto name_of = [&held](const std::string& path) -> Result<std::string> {
    return cat(held.emplace_back(BERTH_TRY(open_file(path, O_PATH | O_DIRECTORY))).get());
  };
  const auto fresh = [&](const char* name) -> Result<std::string> {
    BERTH_TRY(make_folders(cat(writable_folder, '/', name), 0755));
    return name_of(cat(writable_folder, '/', name));
  };
  Strings lower;
  for (auto layer = layers.rbegin(); layer != layers.rend(); ++layer) lower.push_back(BERTH_TRY(name_of(*layer)));
  if (lower.empty()) lower.push_back(BERTH_TRY(fresh("empty")));
  const std::string upper = BERTH_TRY(fresh(upper_folder));
  const std::string work = BERTH_TRY(fresh(work_name));
  const std::string options =
      cat("lowerdir=", join(lower, ":"), ",upperdir=", upper, ",workdir=", work, ",index=off", more_options);
  if (::chdir("/proc/self/fd") != 0) return cannot("enter /proc/self/fd");
  if (::mount("overlay", folder.c_str(), "overlay", MS_NODEV, options.c_str()) != 0)
    return cannot("mount overlayfs on ", folder);
  return {};
}

}  // namespace

Result<> mount_overlay(const std::string& folder, const Strings& layers) {
  // Without volatile, unmounting would sync the whole disk. Nothing in the upper layer outlasts the instance.
  return mount_layers(folder, layers, folder, ",volatile");
}

// Unmounting this one does sync the whole disk, in whichever process lets go of it last. That is to be the keeper, once
// it has reported the exit. The lock makes the root's next instance wait for it, as a layer must not be in two mounts.
Result<> mount_lasting_overlay(const std::string& folder, const Strings& layers, const std::string& lasting_folder) {
  const Fd lock = BERTH_TRY(open_file(lasting_folder, O_RDONLY | O_DIRECTORY));
  if (::flock(lock.get(), LOCK_EX) != 0) return cannot("lock ", lasting_folder);
  BERTH_TRY(mount_layers(folder, layers, lasting_folder, whole_changes));
  const Fd mount = BERTH_TRY(open_file(folder, O_PATH | O_DIRECTORY));
  BERTH_TRY(send_with_descriptors(start_report_fd, "hold", std::array{mount.get(), lock.get()}));
  return {};
}

// A volatile mount leaves a mark in its work folder that forbids the next, so it does not use the instances' one.
Result<> mount_lasting_overlay_unsynced(const std::string& folder, const Strings& layers,
                                        const std::string& lasting_folder) {
  constexpr const char* work = "work-unsynced";
  BERTH_TRY(remove_tree(cat(lasting_folder, '/', work, "/work/incompat")));
  return mount_layers(folder, layers, lasting_folder, cat(whole_changes, ",volatile"), work);
}

Result<Fd> enter_root(const std::string& folder) {
  // This stacks the old root on the new one, where it can be detached without needing a folder of its own.
  if (::chdir(folder.c_str()) != 0 || ::syscall(SYS_pivot_root, ".", ".") != 0 || ::umount2(".", MNT_DETACH) != 0 ||
      ::chdir("/") != 0)
    return cannot("change to the container's root");
  return open_file("/", O_PATH | O_DIRECTORY);
}

Result<> write_name_files(int root, const StartRequest& start) {
  const std::string hostname = start.hostname.empty() ? "" : start.hostname + '\n';
  Fd etc;
  for (const auto& [name, text] : {std::pair("hostname", &hostname), std::pair("hosts", &start.hosts_file),
                                   std::pair("resolv.conf", &start.resolv_conf)}) {
    if (text->empty()) continue;
    if (!etc) etc = BERTH_TRY(make_folders_in_root(root, "/etc"));
    BERTH_TRY(remove_tree(etc.get(), name));
    const Fd file = BERTH_TRY(open_at(etc.get(), name, O_WRONLY | O_CREAT | O_EXCL, 0644));
    BERTH_TRY(write_all(file.get(), *text).within("/etc/", name));
  }
  return {};
}

Result<> add_container_files(int root) {
  if (::mknodat(root, ".dockerenv", S_IFREG | 0755, 0) != 0 && errno != EEXIST) return cannot("make /.dockerenv");
  constexpr const char* mounts = "/proc/mounts";
  const Fd etc = BERTH_TRY(make_folders_in_root(root, "/etc"));
  if (::symlinkat(mounts, etc.get(), "mtab") == 0 || read_link(etc.get(), "mtab").value_or("") == mounts) return {};
  BERTH_TRY(remove_tree(etc.get(), "mtab"));
  if (::symlinkat(mounts, etc.get(), "mtab") != 0) return cannot("make /etc/mtab");
  return {};
}

Result<> make_root_read_only() {
  if (::mount(nullptr, "/", nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NODEV, nullptr) != 0)
    return cannot("make the root read-only");
  return {};
}

}  // namespace berth::container
