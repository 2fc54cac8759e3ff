#include "support/container/seccomp_filter.hpp"

#include <linux/capability.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <set>

#include "support/files.hpp"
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

/// Calls that libseccomp may be too old to name. From 424 on, every architecture has the same numbers.
struct RecentCalls {
  uint32_t first, last;
  uint64_t capabilities = 0;
};
constexpr std::array<RecentCalls, 3> recent_calls{{
    {451, 458},  // cachestat, fchmodat2, map_shadow_stack, three for futexes, statmount and listmount
    {459, 461, bit(CAP_SYS_ADMIN)},  // lsm_get_self_attr, lsm_set_self_attr and lsm_list_modules
    {462, 466},                      // mseal, and setxattrat with its three kin
}};
/// The kernel makes this call on behalf of a traced program, on x86-64 alone.
constexpr uint32_t uretprobe_call = 335;

/// Puts a binary search before `program`, which ends by allowing the call. That is where it leads if an odd number of
/// `edges` are not above the call. Returns how far from the program's end it begins.
size_t add_search(SeccompProgram& program, const std::vector<uint32_t>& edges, size_t low, size_t high) {
  if (low == high) return low % 2;
  const size_t middle = (low + high) / 2;
  const size_t above = add_search(program, edges, middle + 1, high);
  const size_t below = add_search(program, edges, low, middle);
  const auto jump = [&program](size_t to) { return static_cast<uint8_t>(program.size() - to); };
  program.insert(program.begin(), {BPF_JMP | BPF_JGE | BPF_K, jump(above), jump(below), edges[middle]});
  return program.size();
}

/// Instructions that allow these calls, and otherwise go on to whatever follows them. The kernel compiles the filter at
/// each start, and libseccomp gives each call a test of its own, which would cost 5% of a job and 11% of an exec.
Result<SeccompProgram> allow_in_ranges(uint32_t architecture, const std::set<uint32_t>& calls) {
  std::vector<uint32_t> edges;
  for (uint32_t call = 0; call <= *calls.rbegin() + 1; ++call)
    if (calls.contains(call) != calls.contains(call - 1)) edges.push_back(call);
  if (edges.size() + 2 > UINT8_MAX) return fail(Status::failed, "the seccomp filter has too many ranges of calls");
  SeccompProgram program{{BPF_RET | BPF_K, 0, 0, SCMP_ACT_ALLOW}};
  const auto past_it = static_cast<uint8_t>(add_search(program, edges, 0, edges.size()) + 1);
  program.insert(program.begin(), {{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, arch)},
                                   {BPF_JMP | BPF_JEQ | BPF_K, 0, past_it, architecture},
                                   {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)}});
  return program;
}

// ENOSYS, not EPERM: programs try new calls first, and fall back only on ENOSYS.
constexpr uint32_t unknown_call = SCMP_ACT_ERRNO(ENOSYS);

class Compiler {
 public:
  Result<SeccompProgram> compile(uint64_t capabilities, bool rare_sockets) {
    if (!context_) return fail(Status::failed, "cannot set up libseccomp");
    if (allowed_.contains(SCMP_ARCH_X86_64)) {
      allowed_ = {{SCMP_ARCH_X86_64, {uretprobe_call}}, {SCMP_ARCH_X86, {}}};
      note(::seccomp_arch_add(context_.get(), SCMP_ARCH_X86));
    }
    note(::seccomp_attr_set(context_.get(), SCMP_FLTATR_ACT_BADARCH, unknown_call));
    note(::seccomp_attr_set(context_.get(), SCMP_FLTATR_CTL_OPTIMIZE, 2));
    for (const char* calls : ordinary_calls) add_each(SCMP_ACT_ALLOW, calls);
    for (const Guarded& guarded : guarded_calls)
      add_each((capabilities & guarded.capabilities) != 0 ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(EPERM), guarded.calls);
    add_clone((capabilities & bit(CAP_SYS_ADMIN)) != 0);
    add_socket(rare_sockets);
    // Linux, Linux32, each with the old release string too, and the query.
    for (const uint64_t persona : {0x0U, 0x8U, 0x20000U, 0x20008U, 0xFFFFFFFFU})
      add_if(SCMP_ACT_ALLOW, SCMP_SYS(personality), {0, SCMP_CMP_EQ, persona, 0});
    Fd program(::memfd_create("berth-seccomp", MFD_CLOEXEC));
    note(program ? ::seccomp_export_bpf(context_.get(), program.get()) : -errno);
    errno = error_;
    if (error_ != 0) return cannot("compile the seccomp filter");
    ::lseek(program.get(), 0, SEEK_SET);
    const std::string bytes = BERTH_TRY(read_all(program.get(), BPF_MAXINSNS * sizeof(sock_filter)));
    SeccompProgram filter(bytes.size() / sizeof(sock_filter));
    std::memcpy(filter.data(), bytes.data(), filter.size() * sizeof(sock_filter));
    for (auto& [architecture, calls] : allowed_) {
      for (const RecentCalls& recent : recent_calls) {
        for (uint32_t call = recent.first; call <= recent.last && (recent.capabilities & ~capabilities) == 0; ++call)
          calls.insert(call);
      }
      const SeccompProgram ranges = BERTH_TRY(allow_in_ranges(architecture, calls));
      filter.insert(filter.begin(), ranges.begin(), ranges.end());
    }
    return filter;
  }

 private:
  void note(int status) { error_ = status < 0 ? -status : error_; }

  void add_each(uint32_t action, const char* calls) {
    for (const std::string& name : words(calls)) {
      // One that this libseccomp has not heard of gets the default. One that x86 also has under socketcall() or ipc()
      // is given another number by the last function, and needs libseccomp's rules.
      bool needs_rule = action != SCMP_ACT_ALLOW;
      for (auto& [architecture, allowed] : allowed_) {
        const int own = ::seccomp_syscall_resolve_name_arch(architecture, name.c_str());
        needs_rule = needs_rule || own != ::seccomp_syscall_resolve_name_rewrite(architecture, name.c_str());
        if (action == SCMP_ACT_ALLOW && own >= 0) allowed.insert(own);
      }
      const int number = ::seccomp_syscall_resolve_name(name.c_str());
      if (needs_rule && number != __NR_SCMP_ERROR)
        note(::seccomp_rule_add_array(context_.get(), action, number, 0, nullptr));
    }
  }

  void add_if(uint32_t action, int call, const scmp_arg_cmp& condition) {
    note(::seccomp_rule_add_array(context_.get(), action, call, 1, &condition));
  }

  // clone3() keeps its flags in memory, out of a filter's sight. It gets the default, on which libc falls back to
  // clone().
  void add_clone(bool may_make_namespaces) {
    if (may_make_namespaces) return add_each(SCMP_ACT_ALLOW, "clone clone3");
    uint64_t all = 0;
    for (const uint64_t flag :
         {CLONE_NEWNS, CLONE_NEWCGROUP, CLONE_NEWUTS, CLONE_NEWIPC, CLONE_NEWUSER, CLONE_NEWPID, CLONE_NEWNET}) {
      add_if(SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), {0, SCMP_CMP_MASKED_EQ, flag, flag});
      all |= flag;
    }
    add_if(SCMP_ACT_ALLOW, SCMP_SYS(clone), {0, SCMP_CMP_MASKED_EQ, all, 0});
  }

  void add_socket(bool rare_too) {
    constexpr std::array usual{AF_UNIX, AF_INET, AF_INET6, AF_NETLINK, AF_PACKET};
    // A network namespace does not confine the first two, and the rest are obsolete.
    constexpr std::array never{AF_VSOCK, AF_ALG,     AF_DECnet, AF_ECONET, AF_ATMSVC,
                               AF_IRDA,  AF_WANPIPE, AF_ISDN,   AF_CAIF};
    for (int family = 0; family <= AF_MCTP; ++family) {
      if (rare_too ? !contains(never, family) : contains(usual, family))
        add_if(SCMP_ACT_ALLOW, SCMP_SYS(socket), {0, SCMP_CMP_EQ, static_cast<uint64_t>(family), 0});
    }
  }

  std::unique_ptr<void, decltype(&::seccomp_release)> context_{::seccomp_init(unknown_call), ::seccomp_release};
  std::map<uint32_t, std::set<uint32_t>> allowed_{
      {::seccomp_arch_native(), {}}};  ///< By architecture, whatever the arguments.
  int error_ = 0;
};

}  // namespace

Result<SeccompProgram> compile_seccomp(uint64_t capabilities, bool rare_sockets) {
  return Compiler().compile(capabilities, rare_sockets);
}

Result<SharedFd> SeccompFilters::for_capabilities(uint64_t capabilities, bool rare_sockets) {
  uint64_t relevant = 0;
  for (const Guarded& guarded : guarded_calls) relevant |= capabilities & guarded.capabilities;
  const std::lock_guard lock(mutex_);
  SharedFd& program = compiled_[{relevant, rare_sockets}];
  if (program) return program;
  const SeccompProgram filter = BERTH_TRY(compile_seccomp(relevant, rare_sockets));
  program = BERTH_TRY(memory_file({reinterpret_cast<const char*>(filter.data()), filter.size() * sizeof(sock_filter)}));
  return program;
}

}  // namespace berth::container
