// SPDX-License-Identifier: Apache-2.0
#include "internal/container/seccomp_rules.hpp"

#include <linux/capability.h>
#include <sched.h>
#include <sys/socket.h>

#include "support/text.hpp"

namespace berth::container {
namespace {

constexpr std::array ordinary_calls{
    // Reading and writing
    "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek _llseek sendfile sendfile64 splice "
    "tee vmsplice copy_file_range readahead fadvise64 fadvise64_64 fallocate fsync fdatasync sync syncfs "
    "sync_file_range io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents io_pgetevents_time64",
    // Descriptors
    "open openat openat2 creat close close_range dup dup2 dup3 fcntl fcntl64 flock ioctl pipe pipe2 eventfd eventfd2 "
    "memfd_create memfd_secret poll ppoll ppoll_time64 select _newselect pselect6 pselect6_time64 epoll_create "
    "epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 inotify_init inotify_init1 inotify_add_watch "
    "inotify_rm_watch fanotify_mark",
    // Names and attributes
    "access faccessat faccessat2 stat stat64 lstat lstat64 fstat fstat64 newfstatat fstatat64 statx statfs statfs64 "
    "fstatfs fstatfs64 getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir mknod mknodat link linkat symlink "
    "symlinkat readlink readlinkat unlink unlinkat rename renameat renameat2 truncate truncate64 ftruncate ftruncate64 "
    "chmod fchmod fchmodat chown chown32 fchown fchown32 lchown lchown32 fchownat umask utime utimes "
    "futimesat utimensat utimensat_time64 name_to_handle_at getxattr lgetxattr fgetxattr setxattr lsetxattr fsetxattr "
    "listxattr llistxattr flistxattr removexattr lremovexattr fremovexattr",
    // Memory
    "brk mmap mmap2 munmap mremap mprotect madvise mincore msync mlock mlock2 munlock mlockall munlockall membarrier "
    "remap_file_pages pkey_alloc pkey_free pkey_mprotect get_mempolicy",
    // Processes and threads
    "fork vfork execve execveat exit exit_group wait4 waitid waitpid getpid getppid gettid getpgid getpgrp setpgid "
    "getsid setsid prctl arch_prctl modify_ldt set_tid_address set_thread_area get_thread_area set_robust_list "
    "get_robust_list rseq futex futex_time64 futex_waitv pidfd_open "
    "process_mrelease ptrace process_vm_readv process_vm_writev restart_syscall seccomp landlock_create_ruleset "
    "landlock_add_rule landlock_restrict_self",
    // Identity
    "getuid getuid32 geteuid geteuid32 getgid getgid32 getegid getegid32 getresuid getresuid32 getresgid getresgid32 "
    "getgroups getgroups32 setuid setuid32 setgid setgid32 setreuid setreuid32 setregid setregid32 setresuid "
    "setresuid32 setresgid setresgid32 setfsuid setfsuid32 setfsgid setfsgid32 setgroups setgroups32 capget capset",
    // Scheduling and limits
    "sched_yield sched_getaffinity sched_setaffinity sched_getattr sched_setattr sched_getparam sched_setparam "
    "sched_getscheduler sched_setscheduler sched_get_priority_max sched_get_priority_min sched_rr_get_interval "
    "sched_rr_get_interval_time64 getpriority setpriority ioprio_get ioprio_set getcpu getrlimit ugetrlimit setrlimit "
    "prlimit64 getrusage times sysinfo uname getrandom",
    // Signals
    "kill tkill tgkill pidfd_send_signal pause rt_sigaction rt_sigprocmask rt_sigpending rt_sigsuspend rt_sigreturn "
    "rt_sigqueueinfo rt_tgsigqueueinfo rt_sigtimedwait rt_sigtimedwait_time64 sigprocmask sigreturn sigaltstack "
    "signalfd signalfd4",
    // Time. Adjusting the clock needs a capability; reading through the same calls does not.
    "time gettimeofday clock_gettime clock_gettime64 clock_getres clock_getres_time64 nanosleep clock_nanosleep "
    "clock_nanosleep_time64 alarm getitimer setitimer timer_create timer_delete timer_getoverrun timer_gettime "
    "timer_gettime64 timer_settime timer_settime64 timerfd_create timerfd_gettime timerfd_gettime64 timerfd_settime "
    "timerfd_settime64 adjtimex clock_adjtime clock_adjtime64",
    // Sockets
    "socketpair bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt send sendto "
    "sendmsg sendmmsg recv recvfrom recvmsg recvmmsg recvmmsg_time64",
    // System V and POSIX IPC
    "ipc msgget msgctl msgsnd msgrcv semget semctl semop semtimedop semtimedop_time64 shmget shmctl shmat shmdt "
    "mq_open mq_unlink mq_notify mq_getsetattr mq_timedsend mq_timedsend_time64 mq_timedreceive mq_timedreceive_time64",
};

constexpr uint64_t bit(int capability) { return uint64_t{1} << capability; }

struct Guarded {
  uint64_t capabilities;  ///< Any one of them will do.
  const char* calls;
};
constexpr std::array<Guarded, 14> guarded_calls{{
    {bit(CAP_SYS_ADMIN),
     "mount umount umount2 mount_setattr move_mount open_tree fsopen fsconfig fsmount fspick pivot_root setns unshare "
     "sethostname setdomainname quotactl quotactl_fd fanotify_init lookup_dcookie"},
    {bit(CAP_SYS_CHROOT), "chroot"},
    {bit(CAP_SYS_BOOT), "reboot"},
    {bit(CAP_SYS_MODULE), "init_module finit_module delete_module"},
    {bit(CAP_SYS_PACCT), "acct"},
    {bit(CAP_SYS_PTRACE), "kcmp pidfd_getfd process_madvise"},
    {bit(CAP_SYS_RAWIO), "iopl ioperm"},
    {bit(CAP_SYS_TIME), "settimeofday stime clock_settime clock_settime64"},
    {bit(CAP_SYS_TTY_CONFIG), "vhangup"},
    {bit(CAP_SYS_NICE), "mbind set_mempolicy set_mempolicy_home_node move_pages migrate_pages"},
    {bit(CAP_DAC_READ_SEARCH), "open_by_handle_at"},
    {bit(CAP_SYSLOG) | bit(CAP_SYS_ADMIN), "syslog"},
    {bit(CAP_BPF) | bit(CAP_SYS_ADMIN), "bpf"},
    {bit(CAP_PERFMON) | bit(CAP_SYS_ADMIN), "perf_event_open"},
}};

/// In the order of their numbers.
constexpr uint32_t first_recent_call = 451;
constexpr std::string_view recent_calls =
    "cachestat fchmodat2 map_shadow_stack futex_wake futex_wait futex_requeue statmount listmount lsm_get_self_attr "
    "lsm_set_self_attr lsm_list_modules mseal setxattrat getxattrat listxattrat removexattrat";

// clone3() keeps its flags in memory, out of a filter's sight. It gets the default, on which libc falls back to
// clone().
void add_clone(std::vector<SeccompRule>& rules, bool may_make_namespaces) {
  if (may_make_namespaces) return rules.push_back({{"clone", "clone3"}});
  uint64_t all = 0;
  for (const uint64_t flag :
       {CLONE_NEWNS, CLONE_NEWCGROUP, CLONE_NEWUTS, CLONE_NEWIPC, CLONE_NEWUSER, CLONE_NEWPID, CLONE_NEWNET}) {
    rules.push_back({{"clone"}, false, FirstArgument{flag, flag}});
    all |= flag;
  }
  rules.push_back({{"clone"}, true, FirstArgument{0, all}});
}

void add_socket(std::vector<SeccompRule>& rules, bool rare_too) {
  constexpr std::array usual{AF_UNIX, AF_INET, AF_INET6, AF_NETLINK, AF_PACKET};
  // A network namespace does not confine the first two, and the rest are obsolete.
  constexpr std::array never{AF_VSOCK, AF_ALG, AF_DECnet, AF_ECONET, AF_ATMSVC, AF_IRDA, AF_WANPIPE, AF_ISDN, AF_CAIF};
  for (int family = 0; family <= AF_MCTP; ++family) {
    if (rare_too ? !contains(never, family) : contains(usual, family))
      rules.push_back({{"socket"}, true, FirstArgument{static_cast<uint64_t>(family)}});
  }
}

}  // namespace

std::vector<SeccompRule> seccomp_rules(uint64_t capabilities, bool rare_sockets) {
  const bool is_admin = (capabilities & bit(CAP_SYS_ADMIN)) != 0;
  std::vector<SeccompRule> rules{{words(recent_calls)}};
  std::erase_if(rules[0].calls, [is_admin](const std::string& call) { return !is_admin && call.starts_with("lsm_"); });
  for (const char* calls : ordinary_calls) rules.push_back({words(calls)});
  for (const Guarded& guarded : guarded_calls)
    rules.push_back({words(guarded.calls), (capabilities & guarded.capabilities) != 0});
  add_clone(rules, is_admin);
  add_socket(rules, rare_sockets);
  // Linux, Linux32, each with the old release string too, and the query.
  for (const uint64_t persona : {0x0U, 0x8U, 0x20000U, 0x20008U, 0xFFFFFFFFU})
    rules.push_back({{"personality"}, true, FirstArgument{persona}});
  return rules;
}

uint64_t seccomp_capabilities(uint64_t capabilities) {
  uint64_t relevant = 0;
  for (const Guarded& guarded : guarded_calls) relevant |= capabilities & guarded.capabilities;
  return relevant;
}

std::optional<uint32_t> recent_call_number(std::string_view name) {
  static const Strings calls = words(recent_calls);
  const auto found = std::ranges::find(calls, name);
  if (found == calls.end()) return std::nullopt;
  return first_recent_call + static_cast<uint32_t>(found - calls.begin());
}

}  // namespace berth::container
