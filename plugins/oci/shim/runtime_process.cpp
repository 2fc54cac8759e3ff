// SPDX-License-Identifier: Apache-2.0
#include "runtime_process.hpp"

#include <linux/sched.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "init.hpp"
#include "support/files.hpp"
#include "support/launch.hpp"
#include "support/process.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace berth::oci {
namespace {

/// Not Child::spawn(): the runtime must stay in this process group, which is what the keeper kills.
Result<pid_t> spawn_in(const container::CgroupEntry& cgroup, const Strings& argv) {
  clone_args arguments{.exit_signal = SIGCHLD};
  if (cgroup.folder) {
    arguments.flags = CLONE_INTO_CGROUP;
    arguments.cgroup = cgroup.folder.get();
  }
  const auto pid = static_cast<pid_t>(::syscall(SYS_clone3, &arguments, sizeof arguments));
  if (pid < 0) return cannot("run ", argv.front());
  if (pid > 0) return pid;
  for (const SharedFd& tasks : cgroup.tasks) {
    if (!write_all(tasks.get(), "0")) ::_exit(exit_launch_failed);
  }
  ::close_range(start_report_fd, UINT_MAX, 0);
  execute({.argv = argv, .env = {runtime_path}, .witness = STDERR_FILENO});
}

/// While the runtime works, so that the terminal has its size before the workload asks.
Result<> take_console(int listener, pid_t runtime, const TerminalSize& size) {
  const Fd ended = open_pidfd(runtime);
  const Deadline until_it_ends{.cancel_fd = ended.get()};
  BERTH_TRY(until_it_ends.wait(listener));
  const Fd connection(::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
  if (!connection) return cannot("accept the runtime's connection");
  std::array<char, 256> name;
  std::vector<SharedFd> master;
  BERTH_TRY(receive_with_descriptors(connection.get(), name, master, until_it_ends));
  return master.empty() ? fail(Status::failed, "none was sent") : report_terminal(master[0].get(), size);
}

/// A runtime may return a moment before its process has become the workload, and a signal would then go to the
/// runtime's own code. Nothing announces an exec, but it has usually happened by the first look.
void await_exec(pid_t pid, int pidfd) {
  constexpr size_t flags_after_name = 6;
  constexpr unsigned forked_without_exec = 0x40;
  const Deadline timeout = Deadline::in(std::chrono::seconds(2), pidfd);
  do {
    const std::string status = read_file(cat("/proc/", pid, "/stat")).value_or("");
    const Strings fields = words(status.substr(status.rfind(')') + 1));
    if (fields.size() <= flags_after_name) return;
    if ((parse_integer<unsigned>(fields[flags_after_name]).value_or(0) & forked_without_exec) == 0) return;
  } while (timeout.pause(std::chrono::milliseconds(1)));
}

}  // namespace

RuntimeProcess::~RuntimeProcess() {
  kill();
  (void)remove_tree(folder_);
}

Strings RuntimeProcess::command(const Strings& arguments) const {
  Strings argv = container_.runtime.command;
  argv.insert(argv.end(), {"--root", container_.bundle + "/state", "--log", folder_ + "/log", "--log-format", "json"});
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  return argv;
}

Result<> RuntimeProcess::run(const container::CgroupEntry& cgroup, const std::optional<TerminalSize>& tty) {
  BERTH_TRY(make_folders(folder_));
  return start({"run", "--bundle", container_.bundle}, cgroup, tty);
}

Result<> RuntimeProcess::exec(const std::string& process, const container::CgroupEntry& cgroup,
                              const std::optional<TerminalSize>& tty) {
  BERTH_TRY(make_folders(folder_));
  const std::string file = folder_ + "/process.json";
  BERTH_TRY(write_file(file, process));
  if (container_.runtime.family != Family::gvisor) return start({"exec", "--process", file}, cgroup, tty);
  // runsc only asks the sandbox to start it, so it stays out of the instance's limits.
  BERTH_TRY(start({"exec", "--process", file, "--internal-pid-file", folder_ + "/inner"}, {}, tty));
  inner_pid_ = BERTH_TRY(read_file(folder_ + "/inner"));
  return {};
}

Result<> RuntimeProcess::start(Strings arguments, const container::CgroupEntry& cgroup,
                               const std::optional<TerminalSize>& tty) {
  const bool stands_in = arguments[0] == "exec" && container_.runtime.family == Family::gvisor;
  const Fd folder = BERTH_TRY(open_file(folder_, O_PATH | O_DIRECTORY));
  const Fd listener = tty ? BERTH_TRY(listen_unix(folder_ + "/console", 0600)) : Fd();
  // The folder's own path can be too long for a socket's address.
  if (tty)
    arguments.insert(arguments.end(),
                     {"--console-socket", cat("/proc/", ::getpid(), "/fd/", folder.get(), "/console")});
  arguments.insert(arguments.end(), {"--detach", "--pid-file", folder_ + "/pid", container_.name});

  // From here on the program may have run, even if this process is killed before it can tell.
  report(start_report_fd, "executing");
  const bool inherits = container_.runtime.inherits_cgroup();
  const pid_t runtime = BERTH_TRY(spawn_in(inherits ? cgroup : container::CgroupEntry{}, command(arguments)));
  const auto console = tty ? take_console(listener.get(), runtime, *tty) : Result<>();
  int status = 0;
  if (::waitpid(runtime, &status, 0) < 0) return cannot("wait for the runtime");
  if (WIFSIGNALED(status)) {
    report(exit_report_fd, "lost " + logged_error(status));
    ::_exit(exit_launch_failed);
  }
  if (status != 0) return fail(Status::failed, logged_error(status));

  const auto pid = parse_integer<pid_t>(trim(read_file(folder_ + "/pid").value_or(""))).value_or(0);
  // It need not be a child yet: crun returns before the helper that started it has exited.
  const Fd process = open_pidfd(pid);
  if (!process) return fail(Status::failed, "the runtime's pid file names no process that it left running");
  pid_ = pid;
  await_exec(pid, process.get());
  if (!console) return console.error().within("the runtime gave no terminal");
  return stands_in ? Result<>() : report_process(process.get());
}

std::string RuntimeProcess::logged_error(int wait_status) const {
  const std::string name = base_name(container_.runtime.command.front());
  std::string last;
  for (const std::string& line : split(read_file(folder_ + "/log").value_or(""), '\n')) {
    const Json entry = Json::parse(line).value_or({});
    if (entry["level"].string() == "error") last = trim(entry["msg"].string());
  }
  return last.empty() ? cat(name, ' ', describe_wait_status(wait_status)) : cat(name, ": ", printable(last));
}

void RuntimeProcess::signal(int number) const {
  if (inner_pid_.empty()) return (void)::kill(pid_, number);
  (void)run_trial(command({"kill", "--pid", inner_pid_, container_.name, cat(number)}),
                  Deadline::in(std::chrono::seconds(10)));
}

void RuntimeProcess::kill() const {
  if (pid_ == 0) return;
  if (!inner_pid_.empty()) signal(hang_up_signal);
  // Under crun it has a group that it does not lead.
  if (const pid_t group = ::getpgid(pid_); group > 0 && group != ::getpgrp()) ::kill(-group, SIGKILL);
  ::kill(pid_, SIGKILL);
}

Result<int> RuntimeProcess::wait() {
  const sigset_t all = block_signals();
  const Fd signals(::signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!signals) return cannot("watch for signals");
  for (std::array<pollfd, 2> watched{{{signals.get(), POLLIN, 0}, {exit_report_fd, 0, 0}}};;) {
    int status = 0;
    while (const pid_t ended = ::waitpid(-1, &status, WNOHANG)) {
      if (ended > 0 && ended != pid_) continue;
      pid_ = 0;
      if (ended < 0) return fail(Status::failed, "the runtime did not leave its process to be waited for");
      return status;
    }
    ::poll(watched.data(), watched.size(), -1);
    if (watched[1].revents != 0) {
      watched[1].fd = -1;
      kill();
    }
    if (signalfd_siginfo came{}; ::read(signals.get(), &came, sizeof came) > 0 && came.ssi_signo != SIGCHLD)
      signal(static_cast<int>(came.ssi_signo));
  }
}

void RuntimeProcess::delete_container() const {
  (void)run_trial(command({"delete", "--force", container_.name}), Deadline::in(std::chrono::seconds(10)));
}

}  // namespace berth::oci
