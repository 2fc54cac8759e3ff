#include "core/node/acceptor.hpp"

#include "core/log/log.hpp"
#include "support/sockets.hpp"

namespace berth {

using namespace std::chrono_literals;

Result<> Acceptor::listen(const Endpoint& endpoint) {
  socket_ = BERTH_TRY(endpoint.bind(SOCK_STREAM));
  return ::listen(socket_.get(), SOMAXCONN) == 0 ? Result<>() : cannot("listen on ", endpoint.text());
}

void Acceptor::start(EventLoop& loop, Serve serve, std::string refusal) {
  serve_ = std::move(serve);
  refusal_ = std::move(refusal);
  if (socket_) watch(loop);
}

void Acceptor::watch(EventLoop& loop) {
  loop.while_readable(socket_, [this, &loop] {
    const int socket = ::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0 && errno != EAGAIN && errno != ECONNABORTED) {
      log::warning(cannot("accept a connection").message);
      pause_ = loop.after(1s, [this, &loop] { watch(loop); });
      return false;
    }
    if (socket >= 0 && threads_.load() >= limit_) {
      (void)send_with_descriptors(Fd(socket).get(), refusal_, {}, Deadline::in(0s));
    } else if (socket >= 0) {
      threads_.submit([this, socket] { serve_(Fd(socket)); });
    }
    return true;
  });
}

}  // namespace berth
