// SPDX-License-Identifier: Apache-2.0
#include "hosts/relay/listeners.hpp"

namespace berth::relay {

StringMap Listeners::hold(const Holdings& holdings) {
  const bool has_ipv6 = Fd(::socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0)) || errno != EAFNOSUPPORT;
  std::map<Key, const std::string*> wanted;
  for (const auto& [service, all] : holdings) {
    for (const HeldPorts& held : all) {
      const Address address = Address::parse(held.address).value_or(Address::any(has_ipv6));
      for (int offset = 0; offset < held.count && (has_ipv6 || !address.ipv6); ++offset) {
        wanted[{{address, static_cast<uint16_t>(held.first + offset)},
                held.protocol == Protocol::tcp ? SOCK_STREAM : SOCK_DGRAM,
                has_ipv6 && held.address.empty()}] = &service;
      }
    }
  }
  std::erase_if(sockets_, [&](const auto& entry) {
    if (wanted.contains(entry.first)) return false;
    poller_.watch(entry.second.get(), 0);
    flows_.end_all_of(entry.second.get());
    return true;
  });
  StringMap failures;
  for (const auto& [key, service] : wanted) {
    const auto opened = sockets_.contains(key) ? Result<>() : open(key);
    if (opened) continue;
    const std::string port = cat("port ", key.endpoint.port, key.type == SOCK_STREAM ? "/tcp" : "/udp");
    const int cause = opened.error().system_code;
    failures.emplace(*service, cause == EADDRINUSE ? port + " is in use by a program on the node"
                               : cause == EMFILE   ? port + " cannot be held: raise berthd's hard limit on open files"
                                                   : opened.error().message);
  }
  return failures;
}

Result<> Listeners::open(const Key& key) {
  Fd socket = BERTH_TRY(key.endpoint.bind(key.type, {.in_advance = true, .ipv6_only = !key.both_families}));
  const int on = 1;
  // A stream socket that does not listen would let another be bound beside it.
  if (key.type == SOCK_STREAM && ::listen(socket.get(), SOMAXCONN) != 0)
    return cannot("listen on ", key.endpoint.text());
  if (key.type == SOCK_DGRAM) ::setsockopt(socket.get(), IPPROTO_IPV6, IPV6_RECVPKTINFO, &on, sizeof on);
  serve(key, std::move(socket));
  return {};
}

void Listeners::serve(const Key& key, SharedFd socket) {
  const Endpoint entrance{entrance_for(key.both_families ? "" : key.endpoint.address.text()), key.endpoint.port};
  poller_.watch(socket.get(), EPOLLIN, [this, entrance, listener = socket.get(), type = key.type] {
    type == SOCK_STREAM ? streams_.accept(listener, entrance) : flows_.receive(listener, entrance);
  });
  sockets_[key] = std::move(socket);
}

void Listeners::adopt(SharedFd socket) {
  const Endpoint endpoint = Endpoint::of_socket(socket.get()).value_or(Endpoint{});
  const Key key{endpoint, socket_option(socket.get(), SOL_SOCKET, SO_TYPE),
                endpoint.address == Address::any(true) && socket_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY) == 0};
  serve(key, std::move(socket));
}

std::vector<SharedFd> Listeners::sockets() const {
  std::vector<SharedFd> all;
  for (const auto& [key, socket] : sockets_) all.push_back(socket);
  return all;
}

}  // namespace berth::relay
