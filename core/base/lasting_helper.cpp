// SPDX-License-Identifier: Apache-2.0
#include "core/base/lasting_helper.hpp"

#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "support/files.hpp"
#include "support/users.hpp"

namespace berth::lasting_helper {

int64_t network_namespace() {
  struct stat network {};
  ::stat("/proc/thread-self/ns/net", &network);
  return static_cast<int64_t>(network.st_ino);
}

Result<> drop_privileges(const std::string& user, std::optional<int> kept) {
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
  const Fd root = BERTH_TRY(open_file("/", O_PATH | O_DIRECTORY));
  auto ids = resolve_user_in(root.get(), user);
  if (!ids) ids = BERTH_TRY(resolve_user("65534:65534", {}, {}));
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  const uint32_t mask = kept ? 1U << *kept : 0;
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> capabilities{{{mask, mask, 0}}};
  if (::chdir("/") != 0 || ::prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) != 0 || ::setgroups(0, nullptr) != 0 ||
      ::setgid(ids->gid) != 0 || ::setuid(ids->uid) != 0 || ::syscall(SYS_capset, &header, capabilities.data()) != 0 ||
      ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) {
    return cannot("drop privileges");
  }
  return {};
}

bool is_abandoned() {
  struct stat folder {};
  return ::fstat(folder_fd, &folder) == 0 && folder.st_nlink == 0;
}

}  // namespace berth::lasting_helper
