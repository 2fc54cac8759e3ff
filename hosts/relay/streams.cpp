// SPDX-License-Identifier: Apache-2.0
#include "hosts/relay/streams.hpp"

#include <netinet/tcp.h>

#include "core/model/protocol/relay.hpp"

namespace berth::relay {
namespace {

/// Closing it then resets the connection, so that its peer does not take a break for an end.
void make_abortive(const Fd& socket) {
  const linger none{1, 0};
  ::setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &none, sizeof none);
}

}  // namespace

void Streams::accept(int listener, const Endpoint& entrance) {
  SocketAddress from;
  Fd client(::accept4(listener, from.get(), &from.size, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!client && errno == EMFILE) {
    spare_.reset();
    make_abortive(Fd(::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)));
    spare_.reset(::eventfd(0, EFD_CLOEXEC));
  }
  if (!client) return;
  // IPv4 comes here only while the firewall's rules are missing. So would our own connection.
  const Address source = Endpoint::of(from).value_or(Endpoint{}).address;
  auto server = source.ipv6 ? entrance.connect(SOCK_STREAM, source_for(source)) : Error{};
  if (!server) return make_abortive(client);
  const int on = 1;
  ::setsockopt(client.get(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  for (const int socket : {client.get(), server->get()}) ::setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  pump(streams_.insert(streams_.end(), {End{.socket = std::move(client), .connected = true}, End{server.take()}}));
}

bool Streams::copy(End& from, End& to) {
  if (from.finished) return true;
  std::array<char, 64 << 10> buffer;
  std::string_view data = from.unsent;
  if (data.empty()) {
    const ssize_t size = ::recv(from.socket.get(), buffer.data(), buffer.size(), 0);
    if (size < 0) return errno == EAGAIN;
    from.finished = size == 0;
    if (from.finished) return ::shutdown(to.socket.get(), SHUT_WR) == 0 || errno == ENOTCONN;
    data = {buffer.data(), static_cast<size_t>(size)};
  }
  const ssize_t sent = ::send(to.socket.get(), data.data(), data.size(), MSG_NOSIGNAL);
  if (sent < 0 && errno != EAGAIN) return false;
  std::string(data.substr(std::max<ssize_t>(sent, 0))).swap(from.unsent);
  return true;
}

void Streams::pump(std::list<Stream>::iterator stream) {
  auto& [client, server] = *stream;
  server.connected = server.connected || Endpoint::of_peer(server.socket.get());
  // A server may answer and close before it has read the whole request, so its answer goes first.
  const bool broken = !copy(server, client) || (server.connected && !copy(client, server));
  const bool over = broken || (client.finished && server.finished);
  for (const auto& [own, other] : {std::pair(&client, &server), std::pair(&server, &client)}) {
    const bool reads = !own->finished && own->unsent.empty() && other->connected;
    const bool writes = !other->unsent.empty() || !own->connected;
    const uint32_t events = (reads ? uint32_t{EPOLLIN} : 0) | (writes ? uint32_t{EPOLLOUT} : 0);
    poller_.watch(own->socket.get(), over ? 0 : events, [this, stream] { pump(stream); });
    if (broken) make_abortive(own->socket);
  }
  if (over) streams_.erase(stream);
}

}  // namespace berth::relay
