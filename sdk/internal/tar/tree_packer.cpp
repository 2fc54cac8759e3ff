// SPDX-License-Identifier: Apache-2.0
#include "internal/tar/tree_packer.hpp"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {

bool is_kernel_file(int file) {
  constexpr int64_t mqueue_magic = 0x19800202;
  constexpr std::array<int64_t, 6> kinds{PROC_SUPER_MAGIC,    SYSFS_MAGIC,        CGROUP_SUPER_MAGIC,
                                         CGROUP2_SUPER_MAGIC, DEVPTS_SUPER_MAGIC, mqueue_magic};
  struct statfs system {};
  return ::fstatfs(file, &system) == 0 && contains(kinds, system.f_type);
}

Result<> TreePacker::add(int folder, const std::string& name, const std::string& path) {
  const Fd held = BERTH_TRY(path.empty() ? open_at(folder, name, O_PATH | O_DIRECTORY | O_NOFOLLOW)
                                         : add_alone(folder, name, path));
  if (!held || is_kernel_file(held.get())) return {};
  const auto names = list_folder(held.get());
  if (!names) return names.error().system_code == ENOENT ? Result<>() : names.error();
  for (const std::string& child : *names)
    BERTH_TRY(add(held.get(), child, path.empty() ? child : cat(path, '/', child)));
  return {};
}

Result<Fd> TreePacker::add_alone(int folder, const std::string& name, const std::string& path) {
  if (path.size() > PATH_MAX)
    return invalid("the path that begins ", quote(path.substr(0, 100)), " is longer than ", PATH_MAX, " bytes");
  // All else goes through this descriptor, so swapping the name for a link or a device changes nothing.
  auto held = open_at(folder, name, O_PATH | O_NOFOLLOW);
  if (!held) return held.error().system_code == ENOENT ? Result<Fd>(Fd()) : held.error();
  struct stat status {};
  ::fstat(held->get(), &status);
  Attributes attributes{status.st_mode, status.st_uid,  status.st_gid,
                        status.st_rdev, status.st_mtim, read_attributes(folder, name).value_or({}).xattrs};
  std::erase_if(attributes.xattrs, [](const auto& it) { return it.first.starts_with("trusted.overlay."); });
  if (S_ISLNK(status.st_mode)) {
    BERTH_TRY(tar_.add(path, attributes, -1, BERTH_TRY(read_link(held->get(), ""))));
  } else if (S_ISREG(status.st_mode)) {
    const std::pair identity(status.st_dev, status.st_ino);
    if (status.st_nlink > 1 && !linked_.emplace(identity, path).second) {
      BERTH_TRY(tar_.add(path, attributes, -1, linked_[identity]));
    } else {
      const Fd file = BERTH_TRY(open_file(cat("/proc/self/fd/", held->get()), O_RDONLY).within(printable(path)));
      BERTH_TRY(tar_.add(path, attributes, file.get()));
    }
  } else if (!S_ISSOCK(status.st_mode)) {
    BERTH_TRY(tar_.add(path, attributes));
  }
  return S_ISDIR(status.st_mode) ? held.take() : Fd();
}

}  // namespace berth
