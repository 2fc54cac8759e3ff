// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/model/settings/node_config.hpp"
#include "core/rpc/acceptor.hpp"
#include "support/dial.hpp"

namespace berth::api {

/// On one socket. A running `berth run` or `berth logs -f` holds one.
inline constexpr size_t max_connections = 4096;

/// One that only its owner can use. It replaces a socket that nobody answers on, and nothing else.
Result<Fd> listen_privately(const std::string& path);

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
  std::string path_;
  Handler handler_;
  TlsAcceptor tls_;
  // Each has its own threads, so that unknown clients on TCP cannot shut the administrator out.
  rpc::Acceptor local_{max_connections};
  rpc::Acceptor remote_{max_connections};
};

}  // namespace berth::api
