// SPDX-License-Identifier: Apache-2.0
// berth-docker-init: the first program in a container on a local engine, and of each exec there. It holds the command
// back until the plugin lets it go, so a container that anyone starts a second time runs nothing.
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "plugins/docker/init/protocol.hpp"
#include "support/files.hpp"
#include "support/launch.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace berth::docker {
namespace {

/// Returns only if it cannot run the command.
Result<> run(const std::string& socket_name, Launch launch) {
  const bool is_exec = socket_name != start_socket;
  // First, so that nothing else takes these numbers.
  const Fd nowhere(::fcntl(BERTH_TRY(open_file("/dev/null", O_WRONLY)).get(), F_DUPFD_CLOEXEC, first_passed_fd));
  for (const int fd : {start_report_fd, exit_report_fd}) ::dup2(nowhere.get(), fd);

  const Fd plugin = BERTH_TRY(connect_unix(cat(sockets_path, '/', socket_name)));
  Hello hello;
  if (!is_exec) {
    hello.network_namespace = BERTH_TRY(open_file("/proc/self/ns/net", O_RDONLY));
    hello.mount_namespace = BERTH_TRY(open_file("/proc/self/ns/mnt", O_RDONLY));
    hello.uts_namespace = BERTH_TRY(open_file("/proc/self/ns/uts", O_RDONLY));
    hello.root = BERTH_TRY(open_file("/", O_PATH));
  }
  BERTH_TRY(send_as(plugin.get(), hello));
  const Go go = BERTH_TRY(receive_as<Go>(plugin.get()));

  if (go.env) {
    const Strings made_with = std::exchange(launch.env, *go.env);
    for (const char* name : {"HOME", "HOSTNAME", "PATH", "TERM"}) {
      if (const auto value = env_value(made_with, name); value && !env_value(launch.env, name))
        launch.env.push_back(cat(name, '=', *value));
    }
  }
  if (go.reports) ::dup2(go.reports.get(), start_report_fd);
  if (is_exec) ::dup2(plugin.get(), exit_report_fd);
  launch.witness = is_exec ? STDERR_FILENO : plugin.get();
  if (!go.working_dir.empty() && ::chdir(go.working_dir.c_str()) != 0)
    fail_launch(exit_launch_failed, cannot("enter ", printable(go.working_dir)).message, launch.witness);
  if (go.tty) {
    const winsize size{go.tty->rows, go.tty->columns, 0, 0};
    ::ioctl(STDOUT_FILENO, TIOCSWINSZ, &size);
  } else {
    // So that /dev/stdout still opens after the workload has changed its user.
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) ::fchmod(stream, 0666);
  }
  if (go.no_init) execute_alone(launch);
  run_as_init(launch);
}

}  // namespace
}  // namespace berth::docker

int main(int argc, char** argv) {
  using namespace berth;
  if (argc == 2 && std::string_view(argv[1]) == "--version")
    return write_all(STDOUT_FILENO, "berth-docker-init " BERTH_VERSION "\n") ? 0 : 1;
  if (argc < 3) return write_all(STDERR_FILENO, "berth-docker-init is started by berth's Docker backend\n") ? 2 : 1;
  ::prctl(PR_SET_NAME, "berth-init");
  // A PID 1 loses signals that it neither blocks nor handles.
  block_signals();

  Launch launch{.argv = {argv + 2, argv + argc}};
  for (char** entry = environ; *entry != nullptr; ++entry) launch.env.emplace_back(*entry);
  const Error why = docker::run(argv[1], std::move(launch)).error();
  (void)write_all(STDERR_FILENO, cat("berth: only berthd can start this command, and it has not: ", why.message, '\n'));
  return exit_launch_failed;
}
