// SPDX-License-Identifier: Apache-2.0
// berth-resolver ADDRESS: answers instances' DNS queries, and goes on doing so while berthd is away.
// Descriptor 3 is the socket on which daemons connect, and 4 the open folder that holds it. 5 and 6, if they are
// open, are the UDP and TCP sockets of the resolver that this one replaces.
#include <csignal>
#include <mutex>
#include <thread>

#include "core/base/lasting_helper.hpp"
#include "hosts/resolver/datagrams.hpp"
#include "hosts/resolver/forwarder.hpp"
#include "hosts/resolver/grants.hpp"
#include "hosts/resolver/tcp.hpp"
#include "internal/worker_pool.hpp"
#include "support/files.hpp"
#include "support/sockets.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

using lasting_helper::folder_fd;
using lasting_helper::listener_fd;
constexpr int inherited_udp_fd = 5;
constexpr int inherited_tcp_fd = 6;
/// For the thousands of queries that one container may send at once.
constexpr int queue_bytes = 8 << 20;
/// Longer than forwarding a query can take.
constexpr auto time_to_finish = 10s;
// Of connections over TCP.
constexpr size_t max_waiting = 512;
constexpr size_t max_waiting_per_source = 64;
/// Under a flood, waking up for every few queries costs the clients and us more than the answers do. So after this many
/// at once, a moment is left for the next batch to gather.
constexpr size_t busy_batch = 4;
constexpr auto busy_pause = 30us;

class Resolver {
 public:
  explicit Resolver(Address address) {
    greeting_.address = address.text();
    greeting_.network_namespace = lasting_helper::network_namespace();
    // Another resolver may hold port 53 on every address. The firewall then sends the gateway's port 53 to ours.
    auto bound = inherit_sockets() ? Result<>() : listen({address, 53});
    for (uint16_t port = 15353; !bound && port < 15363; ++port) bound = listen({address, port});
    for (const int option : {SO_RCVBUFFORCE, SO_SNDBUFFORCE})
      ::setsockopt(udp_.get(), SOL_SOCKET, option, &queue_bytes, sizeof queue_bytes);
    if (bound) bound = grants_.open();
    if (bound) bound = lasting_helper::drop_privileges("_berth-resolver");
    if (!bound) greeting_.error = bound.error().message;
    forwarder_.emplace([this](const Forwarder::Client& client, std::string_view reply) { deliver(client, reply); });
  }

  /// Returns when it is told to, or when the node's data has been deleted.
  void run() {
    for (;;) {
      // Queries wait for the first table: without it a service's name, or one that may not leave, would go upstream.
      const bool ready = has_table_;
      std::array<pollfd, 5> watched{{{daemon_.get(), POLLIN, 0},
                                     {listener_fd, POLLIN, 0},
                                     {ready ? udp_.get() : -1, POLLIN, 0},
                                     {ready ? tcp_.get() : -1, POLLIN, 0},
                                     {forwarder_->fd(), POLLIN, 0}}};
      const std::chrono::milliseconds time = forwarder_->is_idle() ? 5s : Forwarder::tick;
      if (::poll(watched.data(), watched.size(), static_cast<int>(time.count())) == 0 && lasting_helper::is_abandoned())
        return;
      if (!forwarder_->is_idle()) forwarder_->work();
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
    const auto is_busy = [this] { return workers_.load() > 0 || forwarder_->owes_replies(); };
    if (!is_busy()) return;  // The daemon then hears of its end only once the port is free.
    ::close(listener_fd);
    ::close(folder_fd);
    daemon_.reset();
    for (const Deadline deadline = Deadline::in(time_to_finish); is_busy() && deadline.pause(2ms);) forwarder_->work();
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

  bool greet() {
    Fd connection(::accept4(listener_fd, nullptr, nullptr, SOCK_CLOEXEC));
    if (send_as(connection.get(), greeting_, Deadline::in(1s))) daemon_ = std::move(connection);
    return greeting_.error.empty();
  }

  bool take_table() {
    auto table = receive_as<dns::NameTable>(daemon_.get(), Deadline::in(1s));
    if (!table) daemon_.reset();
    if (!table || table->quit) return !table;
    const std::lock_guard lock(mutex_);
    table_.update(table.take());
    has_table_ = true;
    names_.reset();
    return true;
  }

  dns::Handling handle(const sockaddr_in& source, std::string_view packet, dns::Transport transport) {
    std::unique_lock lock(mutex_);
    if (!names_) names_ = std::make_shared<const dns::Names>(table_);
    const auto names = names_;
    // A client asks for A and AAAA in turn, so a plain count would always put the same one of two replicas first.
    const size_t turn = (++turn_ * 0x9E3779B97F4A7C15) >> 32;
    lock.unlock();
    return dns::handle_query(*names, {ntohl(source.sin_addr.s_addr)}, packet, transport, turn);
  }

  void deliver(const Forwarder::Client& client, std::string_view reply) const {
    if (client.grant) grants_.grant(client.endpoint.address, reply);
    const SocketAddress to = client.endpoint.socket_address();
    ::sendto(udp_.get(), reply.data(), reply.size(), 0, to.get(), to.size);
  }

  /// Runs work that waits on another thread, unless too much already does, in all or for this source.
  void defer(const sockaddr_in& source, std::function<void()> work) {
    const in_addr_t key = source.sin_addr.s_addr;
    const std::lock_guard lock(mutex_);
    if (workers_.load() >= max_waiting || waiting_[key] >= max_waiting_per_source) return;
    ++waiting_[key];
    workers_.submit([this, key, work = std::move(work)] {
      work();
      const std::lock_guard done(mutex_);
      if (--waiting_[key] == 0) waiting_.erase(key);
    });
  }

  /// Returns the reply, unless there is none yet.
  std::string serve_udp(const sockaddr_in& source, std::string_view packet) {
    dns::Handling handling = handle(source, packet, dns::Transport::udp);
    if (!handling.reply.empty() || handling.upstreams.empty()) return std::move(handling.reply);
    forwarder_->submit({{{ntohl(source.sin_addr.s_addr)}, ntohs(source.sin_port)}, handling.grant}, packet,
                       handling.upstreams);
    return {};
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
      const std::string reply = handling.reply.empty() ? forward_over_tcp(packet, handling.upstreams) : handling.reply;
      if (handling.grant) grants_.grant({ntohl(source.sin_addr.s_addr)}, reply);
      BERTH_TRY(send_over_tcp(client, reply));
    }
  }

  dns::ResolverGreeting greeting_;
  Grants grants_;
  std::optional<Forwarder> forwarder_;  ///< Made last, so that the sockets have the lowest descriptors.
  Fd udp_;
  Datagrams batch_;
  Fd tcp_;
  Fd daemon_;
  std::mutex mutex_;
  dns::NameTable table_;
  bool has_table_ = false;
  std::shared_ptr<const dns::Names> names_;  ///< Made when a query needs it, since a restart is several changes.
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
