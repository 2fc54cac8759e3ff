// SPDX-License-Identifier: Apache-2.0
#include "support/process.hpp"

#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {

// glibc 2.36 declares its pidfd functions without C linkage, hence the raw calls.
Fd open_pidfd(pid_t pid) { return Fd(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))); }
bool signal_pidfd(int pidfd, int signal) { return ::syscall(SYS_pidfd_send_signal, pidfd, signal, nullptr, 0) == 0; }

pid_t pid_of_pidfd(int pidfd) {
  const std::vector<std::string> facts = words(read_file(cat("/proc/thread-self/fdinfo/", pidfd)).value_or(""));
  const auto label = std::ranges::find(facts, "Pid:");
  return facts.end() - label > 1 ? std::max(parse_integer<pid_t>(label[1]).value_or(0), 0) : 0;
}

std::vector<char*> exec_list(const std::vector<std::string>& strings) {
  std::vector<char*> list;
  list.reserve(strings.size() + 1);
  for (const std::string& text : strings) list.push_back(const_cast<char*>(text.c_str()));
  list.push_back(nullptr);
  return list;
}

Result<Child> Child::spawn(const std::vector<std::string>& argv, const std::vector<int>& descriptors,
                           bool inherit_environment) {
  const int count = static_cast<int>(descriptors.size());
  // A source among the targets could be overwritten before its turn, so it is moved out of the way.
  std::vector<Fd> moved(count);
  for (int target = 0; target < count; ++target) {
    const int source = descriptors[target];
    if (source < 0 || source >= count || source == target) continue;
    moved[target].reset(::fcntl(source, F_DUPFD_CLOEXEC, count));
    if (!moved[target]) return cannot("run ", argv.front());
  }
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int target = 0; target < count; ++target) {
    if (descriptors[target] < 0) {
      ::posix_spawn_file_actions_addopen(&actions, target, "/dev/null", O_RDWR, 0);
    } else {
      ::posix_spawn_file_actions_adddup2(&actions, moved[target] ? moved[target].get() : descriptors[target], target);
    }
  }
  ::posix_spawn_file_actions_addclosefrom_np(&actions, count);

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  Child child;
  char* no_environment = nullptr;
  const int error = ::posix_spawnp(&child.pid_, argv.front().c_str(), &actions, &attributes, exec_list(argv).data(),
                                   inherit_environment ? environ : &no_environment);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  errno = error;
  if (error != 0) return cannot("run ", argv.front());
  child.pidfd_ = open_pidfd(child.pid_);
  if (child.pidfd_) return child;
  Error unwatched = cannot("watch ", argv.front());
  ::kill(child.pid_, SIGKILL);
  ::waitpid(child.pid_, nullptr, 0);
  return unwatched;
}

Child::~Child() {
  if (!pidfd_) return;
  kill();
  reap(pidfd_.get());
}

void Child::kill() const { signal_pidfd(pidfd_.get(), SIGKILL); }

void Child::reap(int pidfd) {
  siginfo_t ended{};
  TEMP_FAILURE_RETRY(::waitid(P_PIDFD, pidfd, &ended, WEXITED));
}

Result<int> Child::wait(const Deadline& deadline) {
  BERTH_TRY(deadline.wait(pidfd_.get()));
  int status = 0;
  if (TEMP_FAILURE_RETRY(::waitpid(pid_, &status, 0)) < 0) return cannot("wait for process ", pid_);
  pidfd_.reset();
  return status;
}

Result<std::string> output_of(const std::vector<std::string>& argv, const Deadline& deadline) {
  Pipe output = BERTH_TRY(make_pipe());
  Child child = BERTH_TRY(Child::spawn(argv, {-1, output.write.get(), output.write.get()}));
  output.write.reset();
  const int status = BERTH_TRY(child.wait(deadline));
  std::string text(trim(read_all(output.read.get(), 4096).value_or("")));
  if (status == 0) return text;
  return fail(Status::unavailable, text.empty() ? cat(argv.front(), ' ', describe_wait_status(status)) : text);
}

Result<> run_trial(const std::vector<std::string>& argv, const Deadline& deadline) {
  BERTH_TRY(output_of(argv, deadline));
  return {};
}

std::string describe_wait_status(int status) {
  if (!WIFSIGNALED(status)) return cat("exited with code ", WEXITSTATUS(status));
  const char* name = ::sigabbrev_np(WTERMSIG(status));
  return name != nullptr ? cat("was killed by SIG", name) : cat("was killed by signal ", WTERMSIG(status));
}

void fill_standard_streams() {
  for (;;) {
    Fd null(::open("/dev/null", O_RDWR));
    if (!null || null.get() > STDERR_FILENO) return;
    null.release();
  }
}

const std::string& boot_id() {
  static const std::string id(trim(read_file("/proc/sys/kernel/random/boot_id").value_or("")));
  return id;
}

Result<std::string> program_folder() { return parent_of(BERTH_TRY(read_link(AT_FDCWD, "/proc/self/exe"))); }

}  // namespace berth
