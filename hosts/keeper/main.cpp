// berth-keeper: started by berthd, once for each instance. Its argument is only for people who read `ps`.
#include <csignal>

#include "hosts/keeper/keeper.hpp"
#include "support/files.hpp"
#include "support/sockets.hpp"

int main(int argc, char** argv) {
  using namespace berth;
  if (argc == 2 && std::string_view(argv[1]) == "--version") {
    return write_all(STDOUT_FILENO, "berth-keeper " BERTH_VERSION "\n") ? 0 : 1;
  }
  // Only the workload's end, or SIGKILL, ends a keeper: `pkill berth` must not cost a workload.
  for (const int signal : {SIGPIPE, SIGTERM, SIGINT, SIGHUP, SIGXFSZ}) (void)std::signal(signal, SIG_IGN);
  ::fcntl(keeper_first_connection_fd, F_SETFD, FD_CLOEXEC);
  if (::chdir("/") != 0) return 1;

  std::optional<Keeper> keeper;
  if (const auto order = receive_as<KeeperOrder>(keeper_first_connection_fd)) {
    keeper.emplace(*order, Fd(keeper_first_connection_fd)).start(*order);
  }
  if (!keeper) return 1;
  keeper->run();
  return 0;
}
