// SPDX-License-Identifier: Apache-2.0
#include "internal/workload.hpp"

#include <linux/sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "internal/cgroup_members.hpp"
#include "internal/refuges.hpp"
#include "support/files.hpp"
#include "support/launch.hpp"
#include "support/process.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

/// Renumbers `sources` as 0, 1, 2 and so on. Everything else of the parent's is close-on-exec.
Result<> arrange_descriptors(std::vector<int>& sources, int& program) {
  const auto lift = [count = static_cast<int>(sources.size())](int& fd) {
    if (fd >= 0 && fd < count) fd = ::fcntl(fd, F_DUPFD_CLOEXEC, count);
  };
  lift(program);
  for (int& source : sources) lift(source);
  for (size_t target = 0; target < sources.size(); ++target) {
    if (::dup2(sources[target], static_cast<int>(target)) < 0) return cannot("pass a descriptor to the workload");
  }
  return {};
}

Result<> prepare_child(const SpawnRequest& spawn, int64_t open_files, bool has_terminal) {
  ::setsid();
  ::umask(022);
  leave_oom_protection();
  if (rlimit limit{}; open_files > 0 && ::getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = std::min<rlim_t>(open_files, limit.rlim_max);
    ::setrlimit(RLIMIT_NOFILE, &limit);
  }
  if (has_terminal) BERTH_TRY(take_terminal(STDOUT_FILENO));
  if (!spawn.root.empty() && ::chroot(spawn.root.c_str()) != 0) return cannot("change root to ", spawn.root);
  const std::string folder = cat('/', spawn.working_dir);
  if (!spawn.working_dir.empty()) BERTH_TRY(make_folders(folder, 0755));
  if (::chdir(folder.c_str()) != 0) return cannot("enter the folder ", printable(spawn.working_dir));
  return {};
}

[[noreturn]] void become_workload(const SpawnRequest& spawn, int64_t open_files, std::vector<int> descriptors,
                                  bool has_terminal) {
  int program = spawn.program.get();
  if (!arrange_descriptors(descriptors, program)) ::_exit(exit_launch_failed);
  if (const auto ready = prepare_child(spawn, open_files, has_terminal); !ready)
    fail_launch(exit_launch_failed, ready.error().message);
  const Launch launch{.argv = spawn.argv, .env = spawn.env, .program = program};
  if (spawn.reports) execute(launch);
  execute_alone(launch);
}

Result<pid_t> clone_child(const SpawnRequest& spawn, SharedFd& pidfd) {
  constexpr std::array<uint64_t, 5> flags{CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWNET, CLONE_NEWIPC, CLONE_NEWUTS};
  int raw_pidfd = -1;
  clone_args arguments{.flags = CLONE_PIDFD, .pidfd = reinterpret_cast<uint64_t>(&raw_pidfd), .exit_signal = SIGCHLD};
  for (const Namespace kind : spawn.namespaces) arguments.flags |= flags.at(static_cast<size_t>(kind));
  // Moving a process into a cgroup afterwards would wait for an RCU grace period.
  if (spawn.cgroup) {
    arguments.flags |= CLONE_INTO_CGROUP;
    arguments.cgroup = spawn.cgroup.get();
  }
  const auto pid = static_cast<pid_t>(::syscall(SYS_clone3, &arguments, sizeof arguments));
  if (pid < 0) return cannot("start the workload's process");
  pidfd = Fd(raw_pidfd);
  return pid;
}

/// Returns the child's end. Anyone may reopen it, as /dev/stdout does, since the workload may change its user.
Result<Fd> open_stream(Fd& ours, bool child_reads) {
  Pipe pipe = BERTH_TRY(make_pipe());
  ::fchmod(pipe.read.get(), 0666);
  ours = std::move(child_reads ? pipe.write : pipe.read);
  return std::move(child_reads ? pipe.read : pipe.write);
}

Result<Fd> open_reports(Fd& ours) {
  SocketPair pair = BERTH_TRY(make_socket_pair(SOCK_SEQPACKET));
  ours = std::move(pair.near);
  return std::move(pair.far);
}

/// Empty at the end, or when nothing is waiting.
std::string read_report(int socket, std::vector<SharedFd>& descriptors) {
  std::array<char, max_report_bytes> text;
  return {text.data(),
          receive_with_descriptors(socket, text, descriptors, Deadline::in(std::chrono::seconds(0))).value_or(0)};
}

std::optional<ExitRecord> parse_exit(std::string_view report) {
  if (const auto [kind, message] = cut(report, ' '); kind == "lost")
    return ExitRecord{.message = std::string(message.value_or(""))};
  const Strings parts = words(report);
  const auto code = parts.size() >= 3 && parts[0] == "exited" ? parse_integer<uint8_t>(parts[1]) : std::nullopt;
  if (!code) return std::nullopt;
  return ExitRecord{
      .code = *code, .signal = parse_integer<uint8_t>(parts[2]).value_or(0), .out_of_memory = contains(parts, "oom")};
}

ExitRecord exit_from(int wait_status) {
  const int cause = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
  return {.code = cause != 0 ? 128 + cause : WEXITSTATUS(wait_status), .signal = cause};
}

}  // namespace

void Workload::read_start_report() {
  std::vector<SharedFd> descriptors;
  const std::string report = read_report(start_reports.get(), descriptors);
  const auto [kind, rest] = cut(report, ' ');
  if (report.empty()) start_reports.reset();
  if (kind == "executing") executing = true;
  if (kind == "executing") early_signals.note_start();
  if (kind == "signal") early_signals.add(parse_integer<int>(rest.value_or("")).value_or(0));
  if (kind == "cgroup" && !descriptors.empty()) cgroup = descriptors.front();
  if (kind == "terminal" && !descriptors.empty()) terminal = descriptors.front();
  if (kind == "process" && !descriptors.empty()) inner = descriptors.front();
  if (kind == "hold") held.insert(held.end(), descriptors.begin(), descriptors.end());
  if (kind == "failed") failure = parse_failure(rest.value_or(""));
}

std::optional<ExitRecord> Workload::read_exit_report() {
  std::vector<SharedFd> unwanted;
  if (exit_reports) reported = parse_exit(read_report(exit_reports.get(), unwanted));
  exit_reports.reset();
  while (reported && start_reports) read_start_report();
  return executing && !failure ? reported : std::nullopt;
}

void Workload::signal(int number) {
  const bool can_be_lost = number != SIGKILL && number != SIGSTOP && number != SIGCONT;
  if (can_be_lost && early_signals.would_be_lost(signalled_pid(), number)) return early_signals.add(number);
  if (inner) signal_pidfd(inner.get(), number);
  if (!inner || number == SIGKILL) ::kill(pid, number);  // Not yet reaped, so the pid is its own.
}

pid_t Workload::signalled_pid() const { return inner ? pid_of_pidfd(inner.get()) : pid; }

ExitRecord Workload::reap() {
  ::kill(-pid, SIGKILL);
  int wait_status = 0;
  ::waitpid(pid, &wait_status, 0);
  ended = {};
  while (start_reports) read_start_report();
  if (inner) signal_pidfd(std::exchange(inner, {}).get(), SIGKILL);
  early_signals = {};
  // One that is stuck in the kernel is left for destroy.
  for (const Deadline timeout = Deadline::in(std::chrono::seconds(2)); cgroup && kill_cgroup_members(cgroup.get());) {
    if (!timeout.pause(std::chrono::milliseconds(1))) break;
  }
  read_exit_report();
  ExitRecord exit = failure.value_or(reported.value_or(exit_from(wait_status)));
  if (!executing && !failure) {
    exit.started = false;
    exit.message = exit.signal != 0 ? "the instance was ended before its program started"
                                    : cat("the instance's launcher ", describe_wait_status(wait_status),
                                          " before its program started; see its log");
  }
  return exit;
}

Result<Workload> start_workload(const SpawnRequest& spawn, bool dies_with_parent, int64_t open_files) {
  Workload workload;
  std::vector<Fd> theirs;
  theirs.push_back(BERTH_TRY(open_stream(workload.input, true)));
  theirs.push_back(BERTH_TRY(open_stream(workload.output, false)));
  theirs.push_back(BERTH_TRY(open_stream(workload.errors, false)));
  theirs.push_back(BERTH_TRY(open_reports(workload.start_reports)));
  theirs.push_back(BERTH_TRY(open_reports(workload.exit_reports)));
  if (!spawn.open_stdin || spawn.tty) workload.input.reset();
  if (spawn.tty && !spawn.reports) {
    Terminal terminal = BERTH_TRY(open_terminal(*spawn.tty));
    workload.terminal = std::move(terminal.master);
    theirs[STDOUT_FILENO] = std::move(terminal.slave);
  }
  std::vector<int> descriptors;
  for (const Fd& fd : theirs) descriptors.push_back(fd.get());
  for (const SharedFd& fd : spawn.descriptors) descriptors.push_back(fd.get());

  workload.pid = BERTH_TRY(clone_child(spawn, workload.ended));
  if (workload.pid == 0 && dies_with_parent) ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (workload.pid == 0)
    become_workload(spawn, open_files, std::move(descriptors), static_cast<bool>(workload.terminal));
  for (const Fd* fd : {&workload.input, &workload.output, &workload.errors}) set_nonblocking(fd->get());
  return workload;
}

}  // namespace berth
