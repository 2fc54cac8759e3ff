// SPDX-License-Identifier: Apache-2.0
#include "core/base/late_mounts.hpp"

#include <mntent.h>

#include <berth/start.hpp>
#include <memory>

#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

/// But for those that are mounted only on request.
Strings mount_points_in(const char* table) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(::setmntent(table, "re"), ::endmntent);
  Strings points;
  mntent entry{};
  std::array<char, 4096> buffer;
  while (file && ::getmntent_r(file.get(), &entry, buffer.data(), buffer.size()) != nullptr) {
    if (entry.mnt_dir[0] == '/' && ::hasmntopt(&entry, MNTOPT_NOAUTO) == nullptr)
      points.push_back(cat('/', clean_path(entry.mnt_dir)));
  }
  return points;
}

}  // namespace

// The tables come first, since a look at a file server's folder can hang.
Result<> check_mounted(const std::string& path) {
  for (const std::string& point : mount_points_in("/etc/fstab")) {
    if (point == "/" || !cat('/', clean_path(path), '/').starts_with(point + '/')) continue;
    const Strings mounted = mount_points_in("/proc/self/mounts");
    if (contains(mounted, point) || contains(mounted, real_path(point).value_or(point))) continue;
    if (const auto names = list_folder(path); names ? names->empty() : !exists(path))
      return fail(Status::unavailable, printable(path), " is on ", point,
                  ", which /etc/fstab lists but is not mounted");
  }
  return {};
}

}  // namespace berth
