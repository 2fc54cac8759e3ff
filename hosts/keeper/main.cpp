// SPDX-License-Identifier: Apache-2.0
// berth-keeper: started by berthd, once for each instance, and for execs. Its argument is only for people who read
// `ps`.
#include <csignal>
#include <cstring>

#include "hosts/keeper/keeper.hpp"
#include "support/files.hpp"
#include "support/sockets.hpp"

namespace berth {
namespace {

/// Returns false if none came. An instance's keeper takes the connection for good.
bool carry_out_order(Fd& daemon, char* title) {
  std::optional<Keeper> keeper;
  if (const auto order = receive_as<keeper::KeeperOrder>(daemon.get())) {
    Fd connection = order->folder.empty() ? Fd(::fcntl(daemon.get(), F_DUPFD_CLOEXEC, 0)) : std::exchange(daemon, {});
    if (!order->folder.empty()) std::strncpy(title, order->spawn.id.c_str(), std::strlen(title));  // It may be a spare.
    keeper.emplace(*order, std::move(connection)).start(*order);
  }
  if (keeper) keeper->run();
  return keeper.has_value();
}

}  // namespace
}  // namespace berth

int main(int argc, char** argv) {
  using namespace berth;
  if (argc == 2 && std::string_view(argv[1]) == "--version")
    return write_all(STDOUT_FILENO, "berth-keeper " BERTH_VERSION "\n") ? 0 : 1;
  // Only the workload's end, or SIGKILL, ends a keeper: `pkill berth` must not cost a workload.
  for (const int signal : {SIGPIPE, SIGTERM, SIGINT, SIGHUP, SIGXFSZ}) (void)std::signal(signal, SIG_IGN);
  ::fcntl(keeper::keeper_first_connection_fd, F_SETFD, FD_CLOEXEC);
  if (::chdir("/") != 0) return 1;

  Fd daemon(keeper::keeper_first_connection_fd);
  while (carry_out_order(daemon, argv[argc - 1]) && daemon && send_as(daemon.get(), keeper::KeeperStatus{.idle = true}))
    continue;
  return 0;
}
