// SPDX-License-Identifier: Apache-2.0
#include "support/container/confinement.hpp"

#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

namespace berth::container {
namespace {

Result<> set_limits(const std::vector<ResourceLimit>& limits) {
  for (const ResourceLimit& each : limits) {
    const rlimit limit{static_cast<rlim_t>(each.limit.soft), static_cast<rlim_t>(each.limit.hard)};
    if (::setrlimit(each.resource, &limit) != 0) return cannot("set the limit on ", each.name, " to ", each.limit.hard);
  }
  return {};
}

Result<> install_seccomp(int program) {
  struct stat status {};
  ::fstat(program, &status);
  void* instructions = ::mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, program, 0);
  if (instructions == MAP_FAILED) return cannot("read the seccomp filter");
  const sock_fprog filter{static_cast<unsigned short>(status.st_size / sizeof(sock_filter)),
                          static_cast<sock_filter*>(instructions)};
  // Without SPEC_ALLOW, kernels before 5.16 turn on mitigations that slow the whole workload.
  if (::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &filter) != 0)
    return cannot("install the seccomp filter");
  ::munmap(instructions, status.st_size);
  return {};
}

}  // namespace

Result<> become(const User& user, uint64_t capabilities) {
  for (int bit = 0; bit < 64; ++bit) {
    if ((capabilities >> bit & 1) != 0 || ::prctl(PR_CAPBSET_DROP, bit) == 0) continue;
    if (errno == EINVAL) break;  // Past the last that this kernel has.
    return cannot("drop capability ", bit);
  }
  if (::setgroups(user.groups.size(), user.groups.data()) != 0 || ::setgid(user.gid) != 0 || ::setuid(user.uid) != 0)
    return cannot("become user ", user.uid);
  const uint64_t held = user.uid == 0 ? capabilities : 0;
  const auto low = static_cast<uint32_t>(held);
  const auto high = static_cast<uint32_t>(held >> 32);
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  const std::array<__user_cap_data_struct, 2> sets{{{low, low, 0}, {high, high, 0}}};
  if (::syscall(SYS_capset, &header, sets.data()) != 0) return cannot("set capabilities");
  return {};
}

Result<> confine(const Confinement& confinement, int seccomp, const User& user) {
  BERTH_TRY(set_limits(confinement.limits));
  // While still privileged, which lets a filter in where new privileges are allowed.
  if (confinement.filtered) BERTH_TRY(install_seccomp(seccomp));
  BERTH_TRY(become(user, confinement.capabilities));
  if (!confinement.new_privileges && ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
    return cannot("forbid new privileges");
  return {};
}

}  // namespace berth::container
