// SPDX-License-Identifier: Apache-2.0
// berth-holder: keeps listening sockets open while berthd is away, and hands them to the next one, as
// core/model/protocol/holder.hpp describes. It is a lasting helper, whose descriptors from 5 on are those sockets. It
// never accepts on them, so their clients wait in the kernel's queue.
#include <csignal>

#include "core/base/lasting_helper.hpp"
#include "core/model/protocol/holder.hpp"
#include "support/files.hpp"
#include "support/sockets.hpp"

namespace berth::holder {
namespace {

constexpr std::chrono::seconds look_period{5};

/// For as long as that daemon stays. Returns whether the sockets are still wanted.
bool attend(const Fd& daemon, const Greeting& greeting) {
  if (!send_as(daemon.get(), greeting)) return true;
  for (;;) {
    const auto order = receive_as<Order>(daemon.get());
    if (!order || order->quit) return !order;
  }
}

void hold(const Greeting& greeting) {
  while (!lasting_helper::is_abandoned()) {
    if (!Deadline::in(look_period).wait(lasting_helper::listener_fd)) continue;
    const Fd daemon(::accept4(lasting_helper::listener_fd, nullptr, nullptr, SOCK_CLOEXEC));
    if (daemon && !attend(daemon, greeting)) return;
  }
}

}  // namespace
}  // namespace berth::holder

int main(int argc, char** argv) {
  using namespace berth;
  if (argc == 2 && std::string_view(argv[1]) == "--version")
    return write_all(STDOUT_FILENO, "berth-holder " BERTH_VERSION "\n") ? 0 : 1;
  holder::Greeting greeting;
  for (int fd = lasting_helper::folder_fd + 1; ::fcntl(fd, F_GETFD) >= 0; ++fd) greeting.sockets.emplace_back(Fd(fd));
  if (argc != 1 || greeting.sockets.empty())
    return write_all(STDERR_FILENO, "berth-holder is started by berthd\n") ? 2 : 1;
  (void)std::signal(SIGHUP, SIG_IGN);
  if (!lasting_helper::drop_privileges("_berth-holder")) return 1;
  holder::hold(greeting);
}
