// SPDX-License-Identifier: Apache-2.0
// TCP and TLS connections.
#pragma once

#include "support/connection.hpp"
#include "support/url.hpp"

struct ssl_ctx_st;

namespace berth {

struct TlsFiles {
  std::string ca;
  std::string certificate;  ///< The client's own, for a peer that asks for one.
  std::string key;
  bool only_ca = false;  ///< The machine's authorities do not count.
};

/// Connects to the URL's host. For https the certificate must name that host, and lead to one of the machine's
/// authorities or to one in `files.ca`. A peer that does not speak TLS at all gives Status::unsupported.
Result<std::unique_ptr<Connection>> dial(const Url& url, const TlsFiles& files, const Deadline& deadline);

/// Does the server's side of the handshake on an accepted socket that does not block. Any thread.
using TlsAcceptor = std::function<Result<std::unique_ptr<Connection>>(Fd socket, const Deadline& deadline)>;
Result<TlsAcceptor> make_tls_acceptor(const std::string& certificate_file, const std::string& key_file);

struct KeyedConnection {
  std::unique_ptr<Connection> connection;
  std::string peer_key;  ///< Its 32 bytes. It is for the caller to decide whether that is the right one.
};

/// TLS 1.3 in which each side proves an Ed25519 key. No name or authority counts. Any thread.
class KeyedTls {
 public:
  static Result<KeyedTls> create(const std::string& private_key_pem);
  /// `authority` is HOST:PORT.
  [[nodiscard]] Result<KeyedConnection> dial(const std::string& authority, const Deadline& deadline) const;
  [[nodiscard]] Result<KeyedConnection> accept(Fd socket, const Deadline& deadline) const;

 private:
  std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace berth
