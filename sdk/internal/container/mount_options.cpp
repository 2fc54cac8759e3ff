// SPDX-License-Identifier: Apache-2.0
#include "internal/container/mount_options.hpp"

#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::container {

Result<TmpfsFlags> flags_of(const Tmpfs& tmpfs) {
  if (tmpfs.percent < 0) return invalid("the tmpfs at ", printable(tmpfs.target), " has a negative size");
  TmpfsFlags flags{MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV};
  if (!tmpfs.executable) flags.attributes |= MOUNT_ATTR_NOEXEC;
  for (const std::string& flag : tmpfs.flags) {
    if (flag == "ro") {
      flags.attributes |= MOUNT_ATTR_RDONLY;
    } else if (flag == "suid" || flag == "dev") {
      flags.attributes &= ~(flag == "suid" ? MOUNT_ATTR_NOSUID : MOUNT_ATTR_NODEV);
    } else if (flag == "noatime" || flag == "strictatime") {
      flags.attributes &= ~MOUNT_ATTR__ATIME;
      flags.attributes |= flag == "noatime" ? MOUNT_ATTR_NOATIME : MOUNT_ATTR_STRICTATIME;
    } else if (flag == "nodiratime") {
      flags.attributes |= MOUNT_ATTR_NODIRATIME;
    } else if (flag == "sync" || flag == "dirsync") {
      flags.options.push_back(flag);
    } else {
      return invalid("the tmpfs at ", printable(tmpfs.target), " has the unknown flag ", quote(flag));
    }
  }
  return flags;
}

Result<> check_propagation(const Bind& bind) {
  if (bind.propagation == Propagation::none) return {};
  // A source that is yet to be made will be on the same mount as the folder above it.
  struct statx status {};
  for (std::string path = bind.source; ::statx(AT_FDCWD, path.c_str(), 0, STATX_MNT_ID, &status) != 0;) {
    if (errno != ENOENT || path == parent_of(path)) return cannot("mount ", printable(bind.source));
    path = parent_of(path);
  }
  for (const std::string& line : split(BERTH_TRY(read_file("/proc/thread-self/mountinfo")), '\n')) {
    if (!line.starts_with(cat(status.stx_mnt_id, ' '))) continue;
    // Spaces in paths are escaped, so these can only be the mount's own tags.
    const std::string tagged = line.substr(0, line.find(" - "));
    if (tagged.find(" shared:") != std::string::npos) return {};
    if (bind.propagation == Propagation::slave && tagged.find(" master:") != std::string::npos) return {};
  }
  return invalid("the bind of ", printable(bind.source), " asks for ", name_of(bind.propagation),
                 ", and it is not on a shared mount; see `mount --make-rshared`");
}

std::vector<Bind> all_binds(const Sandbox& sandbox) {
  std::vector<Bind> binds = sandbox.binds;
  binds.insert(binds.end(), sandbox.read_only_binds.begin(), sandbox.read_only_binds.end());
  return binds;
}

Result<> check_mount_options(const Sandbox& sandbox) {
  for (const Tmpfs& tmpfs : sandbox.tmpfs) BERTH_TRY(flags_of(tmpfs));
  for (const Bind& bind : all_binds(sandbox)) BERTH_TRY(check_propagation(bind));
  return {};
}

Result<Fd> open_subpath(int volume, const std::string& subpath) {
  open_how how{O_PATH | O_CLOEXEC, 0, RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS};
  for (;;) {
    Fd found(static_cast<int>(::syscall(SYS_openat2, volume, subpath.c_str(), &how, sizeof how)));
    if (found) return found;
    if (errno == EXDEV) return invalid("the subpath ", quote(subpath), " leads out of the volume");
    // EAGAIN: a rename or mount anywhere on the machine raced with a "..".
    if (errno != EAGAIN) return cannot("open the subpath ", quote(subpath));
  }
}

}  // namespace berth::container
