// SPDX-License-Identifier: Apache-2.0
// berth-resolver ADDRESS: answers instances' DNS queries, and goes on doing so while berthd is away.
// Descriptor 3 is the socket on which daemons connect, and 4 the open folder that holds it. 5 and 6, if they are
// open, are the UDP and TCP sockets of the resolver that this one replaces.
#include <grp.h>
#include <sys/prctl.h>

#include <csignal>
#include <mutex>
#include <thread>

#include "hosts/resolver/datagrams.hpp"
#include "hosts/resolver/forwarding.hpp"
#include "internal/worker_pool.hpp"
#include "support/files.hpp"
#include "support/sockets.hpp"
#include "support/users.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

constexpr int listener_fd = 3;
constexpr int folder_fd = 4;
constexpr int inherited_udp_fd = 5;
constexpr int inherited_tcp_fd = 6;
/// The package makes the first. The second is `nobody`.
constexpr std::array users{"_berth-resolver", "65534:65534"};
/// Longer than forwarding a query can take.
constexpr auto time_to_finish = 10s;
constexpr size_t max_waiting = 512;
constexpr size_t max_waiting_per_source = 64;
/// Under a flood, waking up for every few queries costs the clients and us more than the answers do. So after this many
/// at once, a moment is left for the next batch to gather.
constexpr size_t busy_batch = 4;
constexpr auto busy_pause = 30us;

/// For grant(). It needs the process to be privileged still.
Result<Fd> open_grant_socket() {
  const int on = 1;
  Fd socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  // Transparent, to send from addresses that are not the node's. With a TTL of one, none that escapes goes far.
  if (!socket || ::setsockopt(socket.get(), IPPROTO_IP, IP_TRANSPARENT, &on, sizeof on) != 0 ||
      ::setsockopt(socket.get(), IPPROTO_IP, IP_TTL, &on, sizeof on) != 0 ||
      ::setsockopt(socket.get(), SOL_SOCKET, SO_MARK, &dns::grant_mark, sizeof dns::grant_mark) != 0) {
    return cannot("open a socket for egress grants");
  }
  return socket;
}

/// Tells the firewall of an address that an instance has resolved, as dns::grant_mark describes. It has taken effect
/// when this returns. Any thread.
void grant(int socket, Address instance, Address destination) {
  constexpr uint16_t discard_port = 9;
  sockaddr_in to = Endpoint{destination, discard_port}.socket_address();
  struct {
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(in_pktinfo))> bytes{};
  } control;
  const cmsghdr head{CMSG_LEN(sizeof(in_pktinfo)), IPPROTO_IP, IP_PKTINFO};
  const in_pktinfo from{.ipi_spec_dst = {htonl(instance.value)}};
  std::memcpy(control.bytes.data(), &head, sizeof head);
  std::memcpy(control.bytes.data() + CMSG_LEN(0), &from, sizeof from);
  const msghdr message{
      .msg_name = &to, .msg_namelen = sizeof to, .msg_control = &control, .msg_controllen = sizeof control};
  ::sendmsg(socket, &message, 0);
}

class Resolver {
 public:
  explicit Resolver(Address address) {
    struct stat network {};
    ::stat("/proc/self/ns/net", &network);
    greeting_.address = address.text();
    greeting_.network_namespace = static_cast<int64_t>(network.st_ino);
    // Another resolver may hold port 53 on every address. The firewall then sends the gateway's port 53 to ours.
    auto bound = inherit_sockets() ? Result<>() : listen({address, 53});
    for (uint16_t port = 15353; !bound && port < 15363; ++port) bound = listen({address, port});
    if (bound) bound = drop_privileges();
    if (!bound) greeting_.error = bound.error().message;
  }

  /// Returns when it is told to, or when the node's data has been deleted.
  void run() {
    for (;;) {
      // Queries wait for the first table: without it a service's name, or one that may not leave, would go upstream.
      const bool ready = names_ != nullptr;
      std::array<pollfd, 4> watched{{{daemon_.get(), POLLIN, 0},
                                     {listener_fd, POLLIN, 0},
                                     {ready ? udp_.get() : -1, POLLIN, 0},
                                     {ready ? tcp_.get() : -1, POLLIN, 0}}};
      struct stat folder {};
      if (::poll(watched.data(), watched.size(), 5000) == 0 && ::fstat(folder_fd, &folder) == 0 && folder.st_nlink == 0)
        return;
      const size_t queries = watched[2].revents != 0 ? batch_.receive(udp_.get()) : 0;
      // A new table comes before any query that was sent after it.
      bool wanted = true;
      while (wanted && daemon_ && Deadline::in(0s).wait(daemon_.get())) wanted = take_table();
      if (watched[1].revents != 0 && !greet()) return;
      for (size_t index = 0; index < queries; ++index)
        batch_.reply(index, serve_udp(batch_.source(index), batch_.packet(index)));
      if (queries > 0) batch_.send_replies(udp_.get());
      if (!wanted) return;
      if (watched[3].revents != 0) accept_tcp();
      if (queries >= busy_batch && queries < Datagrams::most) std::this_thread::sleep_for(busy_pause);
    }
  }

  /// Makes way for a successor, and then answers the queries that it has already taken.
  void finish() {
    if (workers_.load() == 0) return;  // The daemon then hears of its end only once the port is free.
    ::close(listener_fd);
    ::close(folder_fd);
    daemon_.reset();
    for (const Deadline deadline = Deadline::in(time_to_finish); workers_.load() > 0 && deadline.pause(5ms);) continue;
  }

 private:
  bool inherit_sockets() {
    sockaddr_in place{};
    socklen_t size = sizeof place;
    if (::getsockname(inherited_tcp_fd, reinterpret_cast<sockaddr*>(&place), &size) != 0) return false;
    udp_.reset(inherited_udp_fd);
    tcp_.reset(inherited_tcp_fd);
    greeting_.port = ntohs(place.sin_port);
    return true;
  }

  Result<> listen(const Endpoint& endpoint) {
    udp_ = BERTH_TRY(endpoint.bind(SOCK_DGRAM));
    tcp_ = BERTH_TRY(endpoint.bind(SOCK_STREAM));
    if (::listen(tcp_.get(), SOMAXCONN) != 0) return cannot("listen on ", endpoint.text());
    greeting_.port = endpoint.port;
    return {};
  }

  Result<> drop_privileges() {
    grants_ = BERTH_TRY(open_grant_socket());
    const Fd root = BERTH_TRY(open_file("/", O_PATH | O_DIRECTORY));
    auto user = resolve_user_in(root.get(), users[0]);
    if (!user) user = BERTH_TRY(resolve_user(users[1], {}, {}));
    if (::chdir("/") != 0 || ::setgroups(0, nullptr) != 0 || ::setgid(user->gid) != 0 || ::setuid(user->uid) != 0 ||
        ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) {
      return cannot("drop privileges");
    }
    return {};
  }

  bool greet() {
    Fd connection(::accept4(listener_fd, nullptr, nullptr, SOCK_CLOEXEC));
    if (send_as(connection.get(), greeting_, Deadline::in(1s))) daemon_ = std::move(connection);
    return greeting_.error.empty();
  }

  bool take_table() {
    auto table = receive_as<dns::NameTable>(daemon_.get(), Deadline::in(1s));
    if (!table) daemon_.reset();
    if (!table || table->quit) return !table;
    auto names = std::make_shared<const dns::Names>(table.take());
    const std::lock_guard lock(mutex_);
    names_ = std::move(names);
    return true;
  }

  dns::Handling handle(const sockaddr_in& source, std::string_view packet, dns::Transport transport) {
    std::unique_lock lock(mutex_);
    const auto names = names_;
    // A client asks for A and AAAA in turn, so a plain count would always put the same one of two replicas first.
    const size_t turn = (++turn_ * 0x9E3779B97F4A7C15) >> 32;
    lock.unlock();
    return dns::handle_query(*names, {ntohl(source.sin_addr.s_addr)}, packet, transport, turn);
  }

  [[nodiscard]] std::string forward(const sockaddr_in& source, std::string_view packet, const dns::Handling& handling,
                                    dns::Transport transport) const {
    std::string reply = forward_query(packet, handling.upstreams, transport);
    for (const Address address : handling.grant ? dns::addresses_in(reply) : std::vector<Address>())
      grant(grants_.get(), {ntohl(source.sin_addr.s_addr)}, address);
    return reply;
  }

  /// Runs work that waits on another thread, unless too much already does, in all or for this source.
  bool defer(const sockaddr_in& source, std::function<void()> work) {
    const in_addr_t key = source.sin_addr.s_addr;
    const std::lock_guard lock(mutex_);
    if (workers_.load() >= max_waiting || waiting_[key] >= max_waiting_per_source) return false;
    ++waiting_[key];
    workers_.submit([this, key, work = std::move(work)] {
      work();
      const std::lock_guard done(mutex_);
      if (--waiting_[key] == 0) waiting_.erase(key);
    });
    return true;
  }

  void send_udp(const sockaddr_in& to, std::string_view reply) const {
    ::sendto(udp_.get(), reply.data(), reply.size(), 0, reinterpret_cast<const sockaddr*>(&to), sizeof to);
  }

  /// Returns the reply, unless there is none yet.
  std::string serve_udp(const sockaddr_in& source, std::string_view packet) {
    dns::Handling handling = handle(source, packet, dns::Transport::udp);
    if (!handling.reply.empty() || handling.upstreams.empty()) return std::move(handling.reply);
    const auto pass_on = [=, this, query = std::string(packet)] {
      send_udp(source, forward(source, query, handling, dns::Transport::udp));
    };
    return defer(source, pass_on) ? "" : dns::server_failure(packet);
  }

  void accept_tcp() {
    sockaddr_in source{};
    socklen_t size = sizeof source;
    const auto client = std::make_shared<Connection>(
        Fd(::accept4(tcp_.get(), reinterpret_cast<sockaddr*>(&source), &size, SOCK_CLOEXEC)));
    if (client->fd() >= 0) defer(source, [this, source, client] { (void)serve_tcp(source, *client); });
  }

  Result<> serve_tcp(const sockaddr_in& source, Connection& client) {
    for (;;) {
      client.set_deadline(Deadline::in(10s));
      const std::string packet = BERTH_TRY(receive_over_tcp(client));
      const dns::Handling handling = handle(source, packet, dns::Transport::tcp);
      if (handling.reply.empty() && handling.upstreams.empty()) return {};
      BERTH_TRY(send_over_tcp(
          client, handling.reply.empty() ? forward(source, packet, handling, dns::Transport::tcp) : handling.reply));
    }
  }

  dns::ResolverGreeting greeting_;
  Fd grants_;
  Fd udp_;
  Datagrams batch_;
  Fd tcp_;
  Fd daemon_;
  std::mutex mutex_;
  std::shared_ptr<const dns::Names> names_;
  uint64_t turn_ = 0;
  std::map<in_addr_t, size_t> waiting_;
  WorkerPool workers_{max_waiting};
};

}  // namespace
}  // namespace berth

int main(int argc, char** argv) {
  using namespace berth;
  const std::string_view argument = argc == 2 ? argv[1] : "";
  if (argument == "--version") return write_all(STDOUT_FILENO, "berth-resolver " BERTH_VERSION "\n") ? 0 : 1;
  const auto address = Address::parse(argument);
  if (!address || ::fcntl(folder_fd, F_GETFD) < 0)
    return write_all(STDERR_FILENO, "berth-resolver is started by berthd\n") ? 2 : 1;
  for (const int signal : {SIGPIPE, SIGHUP}) (void)std::signal(signal, SIG_IGN);
  Resolver resolver(*address);
  resolver.run();
  resolver.finish();
  ::_exit(0);
}
