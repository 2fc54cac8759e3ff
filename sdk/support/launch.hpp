// SPDX-License-Identifier: Apache-2.0
// The last steps before a workload runs, and what a launcher tells its keeper about them.
//
// Reports are single packets of text, or lines where the descriptor is not a socket. On descriptor 3, which must close
// when the workload's program is executed:
//   terminal             with the master side of its terminal attached
//   process              with a pidfd attached: signals go there, and not to the program that the keeper started
//   hold                 with descriptors attached, which the keeper closes in order once the exit is on record
//   cgroup               with its cgroup's folder attached: what is left in that is killed when the launcher ends
//   signal N             it came too early for the workload, and is to be sent again once that runs
//   executing            just before exec. If nothing follows, the workload started.
//   failed CODE MESSAGE  it never started
// On descriptor 4, after the last of the output:
//   exited CODE SIGNAL   how it ended, where the launcher's own exit status cannot say
//   exited CODE SIGNAL oom   the same, when it ran out of memory
//   lost MESSAGE         it is gone, and how it ended is unknown
#pragma once

#include <berth/operations.hpp>
#include <csignal>

namespace berth {

inline constexpr int start_report_fd = 3;
inline constexpr int exit_report_fd = 4;
inline constexpr int first_passed_fd = 5;
inline constexpr size_t max_report_bytes = 2048;

/// The exit codes of a workload that never started, as shells and Docker use them.
inline constexpr int exit_launch_failed = 125;
inline constexpr int exit_not_executable = 126;
inline constexpr int exit_no_such_command = 127;

struct Launch {
  Strings argv;
  Strings env;
  int program = -1;            ///< An open file to run in place of argv[0].
  int witness = -1;            ///< A close-on-exec socket that is also sent the message of a failure.
  bool private_init = false;   ///< The init's memory has held something that the workload may not read.
  bool names_process = false;  ///< For run_as_visitor(): the child is reported as the instance's process.
};

/// Blocks every signal, and returns the set.
sigset_t block_signals();

/// Sends one report. A keeper that has gone is no error.
void report(int fd, std::string_view text);

/// Has the keeper send signals to this process. For a launcher that runs under a tool which would not pass them on.
Result<> report_process();
/// Likewise to another, such as one that a runtime has started.
Result<> report_process(int pidfd);

/// Has the keeper kill what is left in this cgroup's folder when the launcher ends.
Result<> report_cgroup(int folder);

/// Has the keeper send again the signals that came while they were blocked. A PID 1 loses those that it has no handler
/// for yet, and the keeper waits until it has one.
void return_pending_signals();

/// Reports the end of the workload, from its wait status. Returns the exit code that stands for it.
int report_exit(int wait_status);

/// Reports that the workload never started, and exits.
[[noreturn]] void fail_launch(int code, std::string_view message, int witness = -1);

/// From what follows the word "failed".
ExitRecord parse_failure(std::string_view report);

/// The message of a failure that came to a Launch's witness, if any, once the other end has closed.
Result<> hear_witness(int socket, const Deadline& deadline);

/// Calls fail_launch() if the program is missing from the root, or is not executable. For a launcher whose runtime
/// would not say which. `working_dir` is in that root too.
void require_program(int root, const std::string& working_dir, const Launch& launch);

/// Replaces this process with the workload, with every signal unblocked and at its default.
[[noreturn]] void execute(const Launch& launch);

/// As execute(), having reported that, and keeping the reports' descriptors from the workload.
[[noreturn]] void execute_alone(const Launch& launch);

/// Runs the workload as a child, as PID 1 should: forwards signals, reaps orphans, and exits with its code.
/// It makes the reports "executing", "failed" and "exited". Descriptors above 4 are closed in this process, and the
/// workload cannot reach descriptor 3 through it. Unless `private_init`, a root workload can reach 4, and this
/// program's own file through /proc/1/exe; so run it from a read-only mount or a sealed copy.
[[noreturn]] void run_as_init(const Launch& launch);

/// Runs a command as a child, for a launcher that has joined a container's namespaces and so stays outside its PID
/// namespace. The child leads a session, on `terminal` unless that is negative. Signals are forwarded, and when
/// descriptor 4 hangs up the child's process group is killed.
[[noreturn]] void run_as_visitor(const Launch& launch, int terminal);

struct Terminal {
  Fd master, slave;
};
/// A new terminal from /dev/ptmx.
Result<Terminal> open_terminal(const TerminalSize& size);
/// Makes one for this user, and gives its master side to the keeper. Returns the workload's side.
Result<Fd> report_terminal(const TerminalSize& size, uid_t user);
/// Gives the keeper the master side of a terminal that was made elsewhere, and sets its size.
Result<> report_terminal(int master, const TerminalSize& size);
/// Makes `slave` the controlling terminal and the standard streams of this process, in a session that it leads.
Result<> take_terminal(int slave);

/// The value of NAME in a list of NAME=VALUE.
std::optional<std::string_view> env_value(const Strings& env, std::string_view name);

}  // namespace berth
