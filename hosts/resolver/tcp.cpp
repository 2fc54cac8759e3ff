// SPDX-License-Identifier: Apache-2.0
#include "hosts/resolver/tcp.hpp"

namespace berth {
namespace {

constexpr std::chrono::seconds time_per_upstream{2};

Result<std::string> ask(std::string_view packet, const Endpoint& upstream) {
  Connection server(BERTH_TRY(upstream.connect(SOCK_STREAM)));
  server.set_deadline(Deadline::in(time_per_upstream));
  BERTH_TRY(send_over_tcp(server, packet));
  return receive_over_tcp(server);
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

std::string forward_over_tcp(std::string_view packet, const std::vector<Endpoint>& upstreams) {
  std::string reply = dns::server_failure(packet);
  for (const Endpoint& upstream : upstreams) {
    if (auto given = ask(packet, upstream)) reply = given.take();
    if (!dns::declines_to_answer(reply)) break;
  }
  return reply;
}

}  // namespace berth
