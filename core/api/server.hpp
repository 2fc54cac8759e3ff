#pragma once

#include "core/api/exchange.hpp"
#include "support/event_loop.hpp"
#include "support/worker_pool.hpp"

namespace berth {

struct HttpRoute {
  std::string method;
  std::string pattern;  ///< One `*` in it matches any text.
  std::vector<std::string> parameters;
  std::function<Result<>(Exchange&)> handle;  ///< An error that it returns is sent, unless it has already answered.
};
using HttpRoutes = std::vector<HttpRoute>;

/// Serves HTTP on a Unix socket that only its owner can use. It must outlive the loop's run.
class Server {
 public:
  explicit Server(EventLoop& loop) : loop_(loop) {}

  /// Replaces a socket that nobody answers on, and nothing else.
  Result<> listen(const std::string& path);
  void serve(HttpRoutes routes);
  void remove_socket() const;

 private:
  /// A running `berth run` or `berth logs -f` holds one.
  static constexpr size_t max_connections = 4096;

  void accept_connections();
  void converse(Fd socket) const;
  Result<> route(Exchange& exchange) const;

  EventLoop& loop_;
  std::string path_;
  SharedFd listener_;
  HttpRoutes routes_;
  EventLoop::Ticket pause_;
  WorkerPool threads_{max_connections};
};

}  // namespace berth
