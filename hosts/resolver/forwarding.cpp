// SPDX-License-Identifier: Apache-2.0
#include "hosts/resolver/forwarding.hpp"

namespace berth {
namespace {

constexpr std::chrono::seconds time_per_upstream{2};

Result<std::string> ask(std::string_view packet, const Endpoint& upstream, dns::Transport transport) {
  const bool tcp = transport == dns::Transport::tcp;
  Connection server(Fd(::socket(AF_INET, (tcp ? SOCK_STREAM : SOCK_DGRAM) | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)));
  server.set_deadline(Deadline::in(time_per_upstream));
  const sockaddr_in address = upstream.socket_address();
  if (::connect(server.fd(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 &&
      errno != EINPROGRESS) {
    return cannot("connect");
  }
  BERTH_TRY(tcp ? send_over_tcp(server, packet) : server.write(packet));
  if (tcp) return receive_over_tcp(server);
  for (std::array<char, 8192> buffer;;) {
    const std::string_view reply(buffer.data(), BERTH_TRY(server.read(buffer)));
    if (reply.starts_with(packet.substr(0, 2))) return std::string(reply);
  }
}

}  // namespace

Result<std::string> receive_over_tcp(Connection& connection) {
  uint16_t length = 0;
  if (BERTH_TRY(connection.fill({reinterpret_cast<char*>(&length), sizeof length})) == sizeof length) {
    std::string message(ntohs(length), '\0');
    if (BERTH_TRY(connection.fill(message)) == message.size()) return message;
  }
  return fail(Status::unavailable, "the connection was closed");
}

Result<> send_over_tcp(Connection& connection, std::string_view message) {
  return connection.write(cat(static_cast<char>(message.size() >> 8), static_cast<char>(message.size()), message));
}

std::string forward_query(std::string_view packet, const std::vector<Endpoint>& upstreams, dns::Transport transport) {
  std::string reply = dns::server_failure(packet);
  for (const Endpoint& upstream : upstreams) {
    if (auto given = ask(packet, upstream, transport)) reply = given.take();
    if (!dns::declines_to_answer(reply)) break;
  }
  return reply;
}

}  // namespace berth
