// SPDX-License-Identifier: Apache-2.0
// berth-relay: holds the published ports, and passes IPv6 on, as core/model/protocol/relay.hpp describes. It is a
// lasting helper. Descriptor 5, if it is open, is a connection to the relay that this one replaces.
#include <linux/capability.h>

#include <csignal>

#include "core/base/lasting_helper.hpp"
#include "hosts/relay/listeners.hpp"
#include "internal/file_identity.hpp"
#include "support/files.hpp"
#include "support/sockets.hpp"

namespace berth::relay {
namespace {

using namespace std::chrono_literals;

constexpr int predecessor_fd = 5;
constexpr auto time_for_a_message = 10s;
constexpr auto tidy_period = 5s;
constexpr size_t sockets_per_message = 64;

class Relay {
 public:
  explicit Relay(Report greeting) : greeting_(std::move(greeting)) {
    poller_.watch(lasting_helper::listener_fd, EPOLLIN, [this] { greet(); });
  }

  Result<> take_over(const Fd& predecessor) {
    BERTH_TRY(send_as(predecessor.get(), Order{.hand_over = true}, Deadline::in(time_for_a_message)));
    for (;;) {
      const Report report = BERTH_TRY(receive_as<Report>(predecessor.get(), Deadline::in(time_for_a_message)));
      if (report.sockets.empty()) return {};
      for (const SharedFd& socket : report.sockets) listeners_.adopt(socket);
    }
  }

  void run() {
    for (Deadline tidying = Deadline::in(tidy_period); wanted_ || !streams_.empty();) {
      poller_.run_once(tidy_period);
      if (!tidying.passed()) continue;
      if (lasting_helper::is_abandoned()) return;
      flows_.end_idle();
      tidying = Deadline::in(tidy_period);
    }
  }

 private:
  void hang_up() {
    poller_.watch(daemon_.get(), 0);
    daemon_.reset();
  }

  void greet() {
    hang_up();  // First, in case no other descriptor is free.
    daemon_.reset(::accept4(lasting_helper::listener_fd, nullptr, nullptr, SOCK_CLOEXEC));
    if (reply(greeting_)) poller_.watch(daemon_.get(), EPOLLIN, [this] { take_order(); });
  }

  Result<> reply(const Report& report) { return send_as(daemon_.get(), report, Deadline::in(time_for_a_message)); }

  void hand_over() {
    for (std::vector<SharedFd> left = listeners_.sockets(); !left.empty();) {
      const auto batch = left.end() - static_cast<ptrdiff_t>(std::min(left.size(), sockets_per_message));
      (void)reply({.sockets = {batch, left.end()}});
      left.erase(batch, left.end());
    }
  }

  void take_order() {
    if (!Deadline::in({}).wait(daemon_.get())) return;
    const auto order = receive_as<Order>(daemon_.get(), Deadline::in(time_for_a_message));
    if (!order) return hang_up();
    if (order->hand_over) hand_over();
    const StringMap failures = listeners_.hold(order->holdings);
    wanted_ = !order->quit && !order->hand_over;
    if (!wanted_) {
      poller_.watch(lasting_helper::listener_fd, 0);
      ::close(lasting_helper::listener_fd);
    }
    if (!reply({.failures = failures}) || !wanted_) hang_up();
  }

  Report greeting_;
  Poller poller_;
  Streams streams_{poller_};
  DatagramFlows flows_{poller_};
  Listeners listeners_{poller_, streams_, flows_};
  Fd daemon_;
  bool wanted_ = true;
};

}  // namespace
}  // namespace berth::relay

int main(int argc, char** argv) {
  using namespace berth;
  if (argc == 2 && std::string_view(argv[1]) == "--version")
    return write_all(STDOUT_FILENO, "berth-relay " BERTH_VERSION "\n") ? 0 : 1;
  if (argc != 1 || ::fcntl(lasting_helper::folder_fd, F_GETFD) < 0)
    return write_all(STDERR_FILENO, "berth-relay is started by berthd\n") ? 2 : 1;
  for (const int signal : {SIGPIPE, SIGHUP}) (void)std::signal(signal, SIG_IGN);
  Fd predecessor(::fcntl(relay::predecessor_fd, F_GETFD) < 0 ? -1 : relay::predecessor_fd);
  relay::Relay relay({identity_of_file("/proc/self/exe"), lasting_helper::network_namespace()});
  if (!lasting_helper::drop_privileges("_berth-relay", CAP_NET_BIND_SERVICE)) return 1;
  if (predecessor) (void)relay.take_over(predecessor);
  predecessor.reset();
  relay.run();
}
