// SPDX-License-Identifier: Apache-2.0
#include "support/launch.hpp"

#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "support/files.hpp"
#include "support/process.hpp"
#include "support/rooted.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

// Raw calls, because glibc refuses to touch the two signals that it keeps for itself, and posix_spawn() ignores them.
void reset_signals() {
  const std::array<uint64_t, 4> zeroed{};
  for (int signal = 1; signal < NSIG; ++signal) ::syscall(SYS_rt_sigaction, signal, &zeroed, nullptr, sizeof(uint64_t));
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &zeroed, nullptr, sizeof(uint64_t));
}

Strings candidates_for(const Launch& launch) {
  const std::string& command = launch.argv.front();
  if (command.find('/') != std::string::npos) return {command};
  Strings paths = split(env_value(launch.env, "PATH").value_or("/usr/local/bin:/usr/bin:/bin"), ':');
  for (std::string& path : paths) path = cat(path.empty() ? "." : path, '/', command);
  return paths;
}

// A program that the host has just copied can still be open for writing, in a child that another of its threads was
// spawning meanwhile.
void execute_file(const std::string& path, char* const* argv, char* const* env) {
  const Deadline timeout = Deadline::in(std::chrono::seconds(2));
  while (::execve(path.c_str(), argv, env) != 0 && errno == ETXTBSY && !timeout.passed()) ::usleep(2000);
}

[[noreturn]] void supervise(pid_t workload, const sigset_t& signals) {
  const Fd pending(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  std::array<pollfd, 2> watched{{{pending.get(), POLLIN, 0}, {exit_report_fd, 0, 0}}};
  for (;;) {
    ::poll(watched.data(), watched.size(), -1);
    if (watched[1].revents != 0) {
      watched[1].fd = -1;
      ::kill(-workload, SIGKILL);
      ::kill(workload, SIGKILL);
    }
    signalfd_siginfo received{};
    if (::read(pending.get(), &received, sizeof received) > 0 && received.ssi_signo != SIGCHLD)
      ::kill(workload, static_cast<int>(received.ssi_signo));
    int status = 0;
    for (pid_t ended = 0; (ended = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == workload) ::_exit(report_exit(status));
    }
  }
}

Result<> report_with(std::string_view text, int descriptor) {
  BERTH_TRY(send_with_descriptors(start_report_fd, text, std::array{descriptor}));
  return {};
}

[[noreturn]] void give_up(const Launch& launch, int code, std::string_view cause) {
  fail_launch(code, cat("cannot run ", quote(launch.argv.front()), ": ", cause), launch.witness);
}

/// `refusal` is the error of a file that exists, or zero.
[[noreturn]] void give_up_search(const Launch& launch, int refusal) {
  if (refusal != 0) give_up(launch, exit_not_executable, std::strerror(refusal));
  give_up(launch, exit_no_such_command, "no such command in the image; check its name and PATH");
}

pid_t fork_or_fail(const Launch& launch) {
  const pid_t child = ::fork();
  if (child < 0) fail_launch(exit_launch_failed, cannot("start the workload's process").message, launch.witness);
  return child;
}

}  // namespace

std::optional<std::string_view> env_value(const Strings& env, std::string_view name) {
  for (const std::string& entry : env) {
    if (const auto [key, value] = cut(entry, '='); key == name) return value;
  }
  return std::nullopt;
}

sigset_t block_signals() {
  sigset_t signals;
  ::sigfillset(&signals);
  ::sigprocmask(SIG_SETMASK, &signals, nullptr);
  return signals;
}

void report(int fd, std::string_view text) {
  if (::send(fd, text.data(), text.size(), MSG_NOSIGNAL) < 0 && errno == ENOTSOCK) (void)write_all(fd, cat(text, '\n'));
}

Result<> report_process() {
  const Fd self = open_pidfd(::getpid());
  if (!self) return cannot("open a pidfd");
  return report_process(self.get());
}

Result<> report_process(int pidfd) { return report_with("process", pidfd); }
Result<> report_cgroup(int folder) { return report_with("cgroup", folder); }

void return_pending_signals() {
  sigset_t signals;
  ::sigfillset(&signals);
  ::sigdelset(&signals, SIGCHLD);
  constexpr timespec no_wait{};
  for (int signal = 0; (signal = ::sigtimedwait(&signals, nullptr, &no_wait)) > 0;)
    report(start_report_fd, cat("signal ", signal));
}

int report_exit(int wait_status) {
  const int cause = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
  const int code = cause != 0 ? 128 + cause : WEXITSTATUS(wait_status);
  report(exit_report_fd, cat("exited ", code, ' ', cause));
  return code;
}

void fail_launch(int code, std::string_view message, int witness) {
  report(start_report_fd, cat("failed ", code, ' ', message));
  if (witness >= 0) report(witness, message);
  ::_exit(code);
}

ExitRecord parse_failure(std::string_view report) {
  const auto [code, message] = cut(report, ' ');
  return {.started = false,
          .code = parse_integer<int>(code).value_or(exit_launch_failed),
          .message = std::string(message.value_or(""))};
}

Result<> hear_witness(int socket, const Deadline& deadline) {
  std::array<char, max_report_bytes> text;
  BERTH_TRY(deadline.wait(socket));
  const ssize_t size = ::recv(socket, text.data(), text.size(), MSG_DONTWAIT);
  if (size < 0) return cannot("hear the launcher");
  return size == 0 ? Result<>() : fail(Status::failed, std::string_view(text.data(), size));
}

void require_program(int root, const std::string& working_dir, const Launch& launch) {
  int refusal = 0;
  for (const std::string& candidate : candidates_for(launch)) {
    const std::string path = candidate.starts_with('/') ? candidate : cat(working_dir, '/', candidate);
    if (path.starts_with("/proc/") || path.starts_with("/dev/")) return;  // Only the runtime mounts these.
    const auto file = open_in_root(root, path, O_PATH);
    struct stat status {};
    if (!file || ::fstat(file->get(), &status) != 0) continue;
    if (S_ISREG(status.st_mode) && ::faccessat(file->get(), "", X_OK, AT_EMPTY_PATH) == 0) return;
    refusal = EACCES;
  }
  give_up_search(launch, refusal);
}

void execute(const Launch& launch) {
  const auto argv = exec_list(launch.argv);
  const auto env = exec_list(launch.env);
  reset_signals();
  if (launch.program >= 0) {
    ::fexecve(launch.program, argv.data(), env.data());
    give_up(launch, exit_launch_failed, std::strerror(errno));
  }
  int refusal = 0;
  for (const std::string& path : candidates_for(launch)) {
    execute_file(path, argv.data(), env.data());
    if (errno != ENOENT && errno != ENOTDIR) {
      refusal = errno;
    } else if (::access(path.c_str(), X_OK) == 0) {
      give_up(launch, exit_no_such_command, "the interpreter or loader that it names is not in the image");
    }
  }
  give_up_search(launch, refusal);
}

void execute_alone(const Launch& launch) {
  ::fcntl(start_report_fd, F_SETFD, FD_CLOEXEC);
  ::close(exit_report_fd);
  report(start_report_fd, "executing");
  execute(launch);
}

void run_as_visitor(const Launch& launch, int terminal) {
  const sigset_t signals = block_signals();
  // Until its exec the child holds descriptors of the node's, and the container can see it.
  ::prctl(PR_SET_DUMPABLE, 0);
  const pid_t command = fork_or_fail(launch);
  if (command == 0) {
    ::setsid();
    if (terminal >= 0 && !take_terminal(terminal))
      fail_launch(exit_launch_failed, "cannot take a terminal", launch.witness);
    if (const auto named = launch.names_process ? report_process() : Result<>(); !named)
      fail_launch(exit_launch_failed, named.error().message, launch.witness);
    execute_alone(launch);
  }
  ::close(start_report_fd);
  if (launch.witness >= 0) ::close(launch.witness);
  // So that the output ends with the command, and need not wait for this process.
  if (terminal < 0) ::close_range(STDOUT_FILENO, STDERR_FILENO, 0);
  supervise(command, signals);
}

void run_as_init(const Launch& launch) {
  const sigset_t signals = block_signals();
  auto hold = make_pipe();
  if (!hold) fail_launch(exit_launch_failed, hold.error().message, launch.witness);
  const pid_t workload = fork_or_fail(launch);
  if (workload == 0) {
    hold->write.reset();
    ::setpgid(0, 0);
    ::tcsetpgrp(STDIN_FILENO, ::getpid());  // Fails, harmlessly, without a terminal.
    (void)read_all(hold->read.get(), 1);
    execute_alone(launch);
  }
  // Images write to /proc/1/fd/1, so this process must be open to the workload. It first gives up the means of
  // claiming that the workload never started. Closing the pipe lets the child go on.
  ::close(start_report_fd);
  ::prctl(PR_SET_DUMPABLE, launch.private_init ? 0 : 1);
  ::close_range(first_passed_fd, UINT_MAX, 0);
  supervise(workload, signals);
}

Result<Terminal> open_terminal(const TerminalSize& size) {
  Terminal terminal;
  terminal.master =
      BERTH_TRY(open_in_root(BERTH_TRY(open_file("/", O_PATH)).get(), "/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK));
  const int unlocked = 0;
  const winsize window{size.rows, size.columns, 0, 0};
  ::ioctl(terminal.master.get(), TIOCSPTLCK, &unlocked);
  ::ioctl(terminal.master.get(), TIOCSWINSZ, &window);
  terminal.slave.reset(::ioctl(terminal.master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
  if (!terminal.slave) return cannot("open a terminal");
  return terminal;
}

Result<Fd> report_terminal(const TerminalSize& size, uid_t user) {
  Terminal terminal = BERTH_TRY(open_terminal(size));
  if (::fchown(terminal.slave.get(), user, -1) != 0) return cannot("give the terminal to its user");
  BERTH_TRY(report_with("terminal", terminal.master.get()));
  return std::move(terminal.slave);
}

Result<> report_terminal(int master, const TerminalSize& size) {
  const winsize window{size.rows, size.columns, 0, 0};
  ::ioctl(master, TIOCSWINSZ, &window);
  set_nonblocking(master);
  return report_with("terminal", master);
}

Result<> take_terminal(int slave) {
  ::setsid();  // Fails, harmlessly, if it leads one already.
  if (::ioctl(slave, TIOCSCTTY, 0) != 0) return cannot("take a controlling terminal");
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(slave, stream);
  return {};
}

}  // namespace berth
