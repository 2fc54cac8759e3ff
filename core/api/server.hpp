#pragma once

#include "core/api/exchange.hpp"
#include "core/model/node_config.hpp"
#include "core/node/acceptor.hpp"
#include "support/dial.hpp"

namespace berth {

struct HttpRoute {
  std::string method;
  std::string pattern;  ///< One `*` in it matches any text.
  Access access;
  std::vector<std::string> parameters;
  std::function<Result<>(Exchange&)> handle;  ///< An error that it returns is sent, unless it has already answered.
};
using HttpRoutes = std::vector<HttpRoute>;

/// Who sent a request, if they have shown it.
using Identify = std::function<std::optional<Caller>(const Exchange&)>;
/// Answers the connection's next request. Returns whether another may follow.
bool serve_request(Connection& connection, const HttpRoutes& routes, const Identify& identify);

/// Answers the next request with an error, whatever it is.
void refuse_request(Connection& connection, const Error& why);

/// Serves HTTP on a Unix socket that only its owner can use, and over TLS to those with a token. It must outlive the
/// loop's run.
class Server {
 public:
  /// Answers the connection's next request, as serve_request() does. `remote` is for one that needs a token.
  using Handler = std::function<bool(Connection& connection, bool remote)>;

  Result<> listen(const DaemonConfig& config);
  void serve(EventLoop& loop, Handler handler);
  void remove_socket() const;

 private:
  /// A running `berth run` or `berth logs -f` holds one.
  static constexpr size_t max_connections = 4096;

  /// Replaces a socket that nobody answers on, and nothing else.
  Result<> listen(const std::string& path);

  std::string path_;
  Handler handler_;
  TlsAcceptor tls_;
  // Each has its own threads, so that strangers on TCP cannot shut the administrator out.
  Acceptor local_{max_connections};
  Acceptor remote_{max_connections};
};

/// The socket's caller is the administrator, and a remote one is whoever has the token.
Identify by_token(Tokens& tokens, bool remote);

}  // namespace berth
