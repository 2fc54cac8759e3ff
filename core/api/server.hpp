#pragma once

#include "core/api/exchange.hpp"
#include "core/model/address.hpp"
#include "support/dial.hpp"
#include "support/event_loop.hpp"
#include "support/worker_pool.hpp"

namespace berth {

struct HttpRoute {
  std::string method;
  std::string pattern;  ///< One `*` in it matches any text.
  Access access;
  std::vector<std::string> parameters;
  std::function<Result<>(Exchange&)> handle;  ///< An error that it returns is sent, unless it has already answered.
};
using HttpRoutes = std::vector<HttpRoute>;

/// Serves HTTP on a Unix socket that only its owner can use, and over TLS to those with a token. It must outlive the
/// loop's run.
class Server {
 public:
  explicit Server(EventLoop& loop) : loop_(loop) {}

  /// Replaces a socket that nobody answers on, and nothing else.
  Result<> listen(const std::string& path);
  Result<> listen(const Endpoint& endpoint, const std::string& certificate_file, const std::string& key_file);
  void serve(HttpRoutes routes, Tokens& tokens);
  void remove_socket() const;

 private:
  /// A running `berth run` or `berth logs -f` holds one.
  static constexpr size_t max_connections = 4096;

  /// Each has its own threads, so that strangers on TCP cannot shut the administrator out.
  struct Listener {
    SharedFd socket;
    TlsAcceptor tls;
    EventLoop::Ticket pause;
    WorkerPool threads{max_connections};
  };

  void accept_connections(Listener& listener);
  void converse(Fd socket, const TlsAcceptor& tls) const;
  Result<> route(Exchange& exchange, bool needs_token) const;

  EventLoop& loop_;
  std::string path_;
  HttpRoutes routes_;
  Tokens* tokens_ = nullptr;
  Listener local_;
  Listener remote_;
};

}  // namespace berth
