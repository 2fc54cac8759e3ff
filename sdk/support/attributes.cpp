// SPDX-License-Identifier: Apache-2.0
#include "support/attributes.hpp"

#include <linux/limits.h>
#include <sys/xattr.h>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {

Result<Attributes> read_attributes(int folder, const std::string& name) {
  struct stat status {};
  if (::fstatat(folder, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return cannot("examine ", printable(name));
  Attributes attributes{status.st_mode, status.st_uid, status.st_gid, status.st_rdev, status.st_mtim, {}};
  const std::string path = path_through(folder, name);
  if (::llistxattr(path.c_str(), nullptr, 0) <= 0) return attributes;
  std::string buffer(std::max(XATTR_LIST_MAX, XATTR_SIZE_MAX), '\0');
  const ssize_t listed = ::llistxattr(path.c_str(), buffer.data(), buffer.size());
  for (const std::string& key : split({buffer.data(), static_cast<size_t>(std::max<ssize_t>(listed, 0))}, '\0')) {
    const ssize_t size = ::lgetxattr(path.c_str(), key.c_str(), buffer.data(), buffer.size());
    if (size >= 0) attributes.xattrs[key] = buffer.substr(0, size);
  }
  return attributes;
}

// In this order: a change of owner clears set-id bits and file capabilities.
Result<> apply_attributes(int folder, const std::string& name, const Attributes& attributes) {
  if (::fchownat(folder, name.c_str(), attributes.uid, attributes.gid, AT_SYMLINK_NOFOLLOW) != 0)
    return cannot("set the owner of ", printable(name));
  if (!S_ISLNK(attributes.mode) && ::fchmodat(folder, name.c_str(), attributes.mode & 07777, 0) != 0)
    return cannot("set the mode of ", printable(name));
  for (const auto& [key, value] : attributes.xattrs) {
    if (key.starts_with("trusted.overlay.") || key == "security.selinux") continue;
    if (::lsetxattr(path_through(folder, name).c_str(), key.c_str(), value.data(), value.size(), 0) == 0) continue;
    // Archives carry other systems' attributes, and user ones on links, where Linux allows none.
    if (key == "security.capability" || (errno != ENOTSUP && errno != EPERM))
      return cannot("set ", printable(key), " on ", printable(name));
  }
  const std::array<timespec, 2> times{attributes.modified, attributes.modified};
  if (::utimensat(folder, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) != 0)
    return cannot("set the time of ", printable(name));
  return {};
}

Result<> make_node(int folder, const std::string& name, const Attributes& attributes, const std::string& link_target) {
  const mode_t type = attributes.mode & S_IFMT;
  const int status = type == S_IFDIR   ? ::mkdirat(folder, name.c_str(), 0700)
                     : type == S_IFLNK ? ::symlinkat(link_target.c_str(), folder, name.c_str())
                                       : ::mknodat(folder, name.c_str(), type | 0600, attributes.device);
  if (status != 0) return cannot("make ", printable(name));
  return {};
}

}  // namespace berth
