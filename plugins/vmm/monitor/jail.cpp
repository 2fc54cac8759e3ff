// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/monitor/jail.hpp"

#include <linux/kvm.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>

#include <csignal>

#include "support/container/confinement.hpp"
#include "support/container/root.hpp"
#include "support/text.hpp"

namespace berth::vmm {

Result<> give_up_privileges(uint32_t user) {
  // Any folder would do: the mount is made in this namespace alone.
  constexpr const char* root = "/proc";
  if (::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
      ::mount("empty", root, "tmpfs", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=555") != 0)
    return cannot("make an empty root");
  BERTH_TRY(container::enter_root(root));
  BERTH_TRY(container::confine({.filtered = false}, -1, {user, user, {user}}));
  // Other monitors may be the same user.
  ::prctl(PR_SET_DUMPABLE, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  return {};
}

Result<> restrict_system_calls() {
  const std::unique_ptr<void, decltype(&::seccomp_release)> filter(::seccomp_init(SCMP_ACT_KILL_PROCESS),
                                                                   ::seccomp_release);
  int failures = 0;
  const auto allow = [&](int call, auto... conditions) {
    if (::seccomp_rule_add(filter.get(), SCMP_ACT_ALLOW, call, sizeof...(conditions), conditions...) != 0) ++failures;
  };
  for (const std::string& name :
       words("read write readv writev preadv pwritev fdatasync poll close sendmsg sendto recvmsg recvfrom accept4 "
             "futex sched_yield brk munmap mremap madvise getrandom clock_gettime restart_syscall exit_group")) {
    allow(::seccomp_syscall_resolve_name(name.c_str()));
  }
  for (const uint64_t request : {uint64_t{KVM_RUN}, uint64_t{TIOCGWINSZ}})
    allow(SCMP_SYS(ioctl), scmp_arg_cmp{1, SCMP_CMP_EQ, request});
  for (const uint64_t request : {F_GETFL, F_SETFL, F_DUPFD_CLOEXEC})
    allow(SCMP_SYS(fcntl), scmp_arg_cmp{1, SCMP_CMP_EQ, request});
  for (const int call : {SCMP_SYS(mmap), SCMP_SYS(mprotect)})
    allow(call, scmp_arg_cmp{2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0});
  if (failures > 0 || ::seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_TSYNC, 1) != 0 ||
      ::seccomp_load(filter.get()) != 0)
    return fail(Status::failed, "cannot install the monitor's system call filter");
  return {};
}

}  // namespace berth::vmm
