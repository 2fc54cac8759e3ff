// SPDX-License-Identifier: Apache-2.0
#include "core/rpc/acceptor.hpp"

#include <netinet/in.h>

#include "core/base/log.hpp"
#include "support/sockets.hpp"

namespace berth::rpc {

using namespace std::chrono_literals;

Result<> Acceptor::listen(const Endpoint& endpoint) {
  auto bound = endpoint.bind(SOCK_STREAM);
  if (!bound && bound.error().system_code == EADDRNOTAVAIL) {
    log::warning("this machine has no address ", endpoint.address.text(), " yet; port ", endpoint.port,
                 " will answer there once it has");
    bound = endpoint.bind(SOCK_STREAM, {.in_advance = true});
  }
  socket_ = BERTH_TRY(std::move(bound));
  return ::listen(socket_.get(), SOMAXCONN) == 0 ? Result<>() : cannot("listen on ", endpoint.text());
}

void Acceptor::start(EventLoop& loop, Serve serve, std::string refusal) {
  serve_ = std::move(serve);
  refusal_ = std::move(refusal);
  if (socket_) watch(loop);
}

void Acceptor::watch(EventLoop& loop) {
  loop.while_readable(socket_, [this, &loop] {
    SocketAddress from;
    Fd socket(::accept4(socket_.get(), from.get(), &from.size, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket && errno != EAGAIN && errno != ECONNABORTED) {
      log::warning(cannot("accept a connection").message);
      pause_ = loop.after(1s, [this, &loop] { watch(loop); });
      return false;
    }
    // One IPv6 host can use all of a /64.
    const auto peer = Endpoint::of(from);
    const auto source = peer ? std::optional(peer->address.masked(64)) : std::nullopt;
    if (socket) take(loop, std::move(socket), source);
    return true;
  });
}

void Acceptor::take(EventLoop& loop, Fd socket, std::optional<Address> source) {
  if (threads_.load() >= limit_ || (source && by_source_[*source] >= limit_ / 2))
    return (void)send_with_descriptors(socket.get(), refusal_, {}, Deadline::in(0s));
  if (source) ++by_source_[*source];
  threads_.submit([this, &loop, socket = socket.release(), source] {
    serve_(Fd(socket));
    if (!source) return;
    loop.post([this, source] {
      if (--by_source_[*source] == 0) by_source_.erase(*source);
    });
  });
}

}  // namespace berth::rpc
