// SPDX-License-Identifier: Apache-2.0
#include "support/dial.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <mutex>

namespace berth {
namespace {

/// So that one dead address does not use up the time of the others.
constexpr std::chrono::seconds time_per_address{10};

void tune(int socket) {
  const int on = 1;
  ::setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  // What waits here is lost if this process dies, and a machine may be tuned to let it grow to many MiB.
  const int most_unsent_bytes = 512 << 10;
  ::setsockopt(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &most_unsent_bytes, sizeof most_unsent_bytes);
  // A stream may be silent for days, and a peer that has vanished must still be noticed within a minute.
  const int idle_seconds = 30;
  const int probe_seconds = 3;
  ::setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  ::setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &idle_seconds, sizeof idle_seconds);
  ::setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &probe_seconds, sizeof probe_seconds);
}

Result<Fd> connect_to(const addrinfo& address, const Deadline& deadline) {
  Fd socket(::socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  int error = socket && ::connect(socket.get(), address.ai_addr, address.ai_addrlen) == 0 ? 0 : errno;
  if (error == EINPROGRESS) {
    const Deadline limit{std::min(deadline.at, Deadline::in(time_per_address).at), deadline.cancel_fd};
    BERTH_TRY(limit.wait(socket.get(), POLLOUT));
    socklen_t size = sizeof error;
    ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  }
  if (error != 0) return fail(Status::unavailable, std::strerror(error));
  tune(socket.get());
  return socket;
}

Result<Fd> connect_tcp(const Url& url, const Deadline& deadline) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = ::getaddrinfo(url.host().c_str(), url.port().c_str(), &hints, &first); error != 0)
    return fail(Status::unavailable, "cannot look up ", url.host(), ": ", ::gai_strerror(error));
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> addresses(first, ::freeaddrinfo);
  for (const addrinfo* address = first;; address = address->ai_next) {
    auto socket = connect_to(*address, deadline);
    if (socket || address->ai_next == nullptr) return std::move(socket).within("cannot connect to ", url.authority);
  }
}

std::string openssl_reason() {
  const unsigned long code = ::ERR_peek_error();
  if (ERR_SYSTEM_ERROR(code)) return std::strerror(ERR_GET_REASON(code));
  const char* reason = ::ERR_reason_error_string(code);
  return reason != nullptr ? reason : "the connection broke";
}

using Context = std::unique_ptr<SSL_CTX, decltype(&::SSL_CTX_free)>;

Result<> present(SSL_CTX* context, const std::string& certificate_file, const std::string& key_file) {
  if (context == nullptr || ::SSL_CTX_use_certificate_chain_file(context, certificate_file.c_str()) != 1)
    return invalid("cannot read a certificate from ", certificate_file, ": ", openssl_reason());
  if (::SSL_CTX_use_PrivateKey_file(context, key_file.c_str(), SSL_FILETYPE_PEM) != 1)
    return invalid("cannot use the key in ", key_file, ": ", openssl_reason());
  return {};
}

// The hashed folder is read as needed; parsing the bundle takes tens of milliseconds, so it is a last resort.
void trust_machine(SSL_CTX* context) {
  if (::access(cat(::X509_get_default_cert_dir(), "/ca-certificates.crt").c_str(), R_OK) == 0 &&
      std::getenv(::X509_get_default_cert_file_env()) == nullptr) {
    ::SSL_CTX_set_default_verify_dir(context);
  } else {
    ::SSL_CTX_set_default_verify_paths(context);
  }
}

Result<Context> make_context(const TlsFiles& files) {
  // OpenSSL's exit handler would race with threads that are still running.
  ::OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr);
  ::ERR_clear_error();
  Context context(::SSL_CTX_new(::TLS_client_method()), ::SSL_CTX_free);
  if (!context) return fail(Status::failed, "cannot set up TLS: ", openssl_reason());
  ::SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  ::SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  // HTTP's own framing notices a body that was cut short.
  ::SSL_CTX_set_options(context.get(), SSL_OP_IGNORE_UNEXPECTED_EOF);
  if (!files.only_ca) trust_machine(context.get());
  if (!files.ca.empty() && ::SSL_CTX_load_verify_file(context.get(), files.ca.c_str()) != 1)
    return invalid("cannot read certificates from ", files.ca, ": ", openssl_reason());
  if (!files.certificate.empty()) BERTH_TRY(present(context.get(), files.certificate, files.key));
  return context;
}

class TlsConnection : public Connection {
 public:
  TlsConnection(Fd socket, SSL_CTX* context) : Connection(std::move(socket)), tls_(::SSL_new(context), ::SSL_free) {}

  Result<> handshake(const std::string& host) {
    if (!tls_) return fail(Status::failed, "cannot set up TLS: ", openssl_reason());
    ::SSL_set_fd(tls_.get(), fd());
    if (!host.empty() && ::X509_VERIFY_PARAM_set1_ip_asc(::SSL_get0_param(tls_.get()), host.c_str()) != 1) {
      ::SSL_set1_host(tls_.get(), host.c_str());
      ::SSL_ctrl(tls_.get(), SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, const_cast<char*>(host.c_str()));
    }
    const auto done = repeat([this] { return ::SSL_connect(tls_.get()); });
    if (done && *done > 0) return {};
    if (const long verdict = ::SSL_get_verify_result(tls_.get()); verdict != X509_V_OK)
      return invalid("the peer's certificate is not trusted: ", ::X509_verify_cert_error_string(verdict));
    if (ERR_GET_REASON(::ERR_peek_error()) == SSL_R_WRONG_VERSION_NUMBER)
      return fail(Status::unsupported, "the peer does not speak TLS");
    return done ? fail(Status::unavailable, "the peer closed the connection") : done.error();
  }

  Result<> accept() {
    if (!tls_) return fail(Status::failed, "cannot set up TLS: ", openssl_reason());
    ::SSL_set_fd(tls_.get(), fd());
    const size_t accepted = BERTH_TRY(repeat([this] { return ::SSL_accept(tls_.get()); }));
    return accepted > 0 ? Result<>() : fail(Status::unavailable, "the peer left");
  }

  [[nodiscard]] Result<std::string> peer_key() const {
    const X509* certificate = ::SSL_get0_peer_certificate(tls_.get());
    const EVP_PKEY* key = certificate != nullptr ? ::X509_get0_pubkey(certificate) : nullptr;
    std::string bytes(32, '\0');
    size_t size = bytes.size();
    if (key == nullptr || ::EVP_PKEY_get_id(key) != EVP_PKEY_ED25519 ||
        ::EVP_PKEY_get_raw_public_key(key, reinterpret_cast<unsigned char*>(bytes.data()), &size) != 1)
      return invalid("the peer has no Ed25519 key");
    return bytes;
  }

  void finish_writing() override {
    (void)repeat([this] { return ::SSL_shutdown(tls_.get()) < 0 ? -1 : 1; });
  }

  [[nodiscard]] bool has_buffered() const override {
    const std::lock_guard lock(mutex_);
    return Connection::has_buffered() || ::SSL_pending(tls_.get()) > 0;
  }

 private:
  static int clamped(size_t size) { return static_cast<int>(std::min<size_t>(size, INT_MAX)); }

  Result<size_t> receive(std::span<char> buffer) override {
    return repeat([&] { return ::SSL_read(tls_.get(), buffer.data(), clamped(buffer.size())); });
  }

  Result<size_t> send(std::string_view data) override {
    auto sent = repeat([&] { return ::SSL_write(tls_.get(), data.data(), clamped(data.size())); });
    if (sent && *sent == 0) return fail(Status::unavailable, "the connection was closed");
    return sent;
  }

  Result<size_t> repeat(const std::function<int()>& step) {
    for (;;) {
      std::unique_lock lock(mutex_);
      ::ERR_clear_error();
      const int count = step();
      if (count > 0) return static_cast<size_t>(count);
      const int error = ::SSL_get_error(tls_.get(), count);
      lock.unlock();
      if (error == SSL_ERROR_ZERO_RETURN) return size_t{0};
      if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE)
        return fail(Status::unavailable, "TLS failed: ", openssl_reason());
      BERTH_TRY(wait(error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT));
    }
  }

  mutable std::mutex mutex_;
  std::unique_ptr<SSL, decltype(&::SSL_free)> tls_;
};

Result<std::unique_ptr<TlsConnection>> connect_tls(Fd socket, SSL_CTX* context, const std::string& host,
                                                   const Deadline& deadline) {
  auto connection = std::make_unique<TlsConnection>(std::move(socket), context);
  connection->set_deadline(deadline);
  BERTH_TRY(connection->handshake(host));
  connection->set_deadline({});
  return connection;
}

Result<std::unique_ptr<TlsConnection>> accept_tls(Fd socket, SSL_CTX* context, const Deadline& deadline) {
  tune(socket.get());
  auto connection = std::make_unique<TlsConnection>(std::move(socket), context);
  connection->set_deadline(deadline);
  BERTH_TRY(connection->accept());
  connection->set_deadline({});
  return connection;
}

}  // namespace

Result<TlsAcceptor> make_tls_acceptor(const std::string& certificate_file, const std::string& key_file) {
  ::OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr);
  ::ERR_clear_error();
  const std::shared_ptr<SSL_CTX> context(::SSL_CTX_new(::TLS_server_method()), ::SSL_CTX_free);
  BERTH_TRY(present(context.get(), certificate_file, key_file));
  ::SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  ::SSL_CTX_set_options(context.get(), SSL_OP_IGNORE_UNEXPECTED_EOF);
  return [context](Fd socket, const Deadline& deadline) -> Result<std::unique_ptr<Connection>> {
    return BERTH_TRY(accept_tls(std::move(socket), context.get(), deadline));
  };
}

Result<std::unique_ptr<Connection>> dial(const Url& url, const TlsFiles& files, const Deadline& deadline) {
  Fd socket = BERTH_TRY(connect_tcp(url, deadline));
  if (!url.secure) return std::make_unique<Connection>(std::move(socket));
  const Context context = BERTH_TRY(make_context(files));
  return BERTH_TRY(connect_tls(std::move(socket), context.get(), url.host(), deadline).within(url.authority));
}

Result<KeyedTls> KeyedTls::create(const std::string& private_key_pem) {
  ::OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr);
  ::ERR_clear_error();
  const std::unique_ptr<BIO, decltype(&::BIO_free)> pem(::BIO_new_mem_buf(private_key_pem.c_str(), -1), ::BIO_free);
  const std::unique_ptr<EVP_PKEY, decltype(&::EVP_PKEY_free)> key(
      ::PEM_read_bio_PrivateKey(pem.get(), nullptr, nullptr, nullptr), ::EVP_PKEY_free);
  // The certificate only carries the key.
  const std::unique_ptr<X509, decltype(&::X509_free)> certificate(::X509_new(), ::X509_free);
  KeyedTls tls;
  tls.context_.reset(::SSL_CTX_new(::TLS_method()), ::SSL_CTX_free);
  SSL_CTX* context = tls.context_.get();
  if (!key || !certificate || context == nullptr || ::X509_set_pubkey(certificate.get(), key.get()) != 1 ||
      ::X509_gmtime_adj(::X509_getm_notBefore(certificate.get()), 0) == nullptr ||
      ::X509_gmtime_adj(::X509_getm_notAfter(certificate.get()), 0) == nullptr ||
      ::X509_sign(certificate.get(), key.get(), nullptr) <= 0 ||
      ::SSL_CTX_use_certificate(context, certificate.get()) != 1 || ::SSL_CTX_use_PrivateKey(context, key.get()) != 1)
    return fail(Status::failed, "cannot set up TLS: ", openssl_reason());
  ::SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  ::SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  // The handshake itself proves that the peer holds the certificate's key.
  ::SSL_CTX_set_cert_verify_callback(
      context, [](X509_STORE_CTX* /*chain*/, void* /*context*/) { return 1; }, nullptr);
  ::SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
  ::SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  ::SSL_CTX_set_num_tickets(context, 0);
  return tls;
}

Result<KeyedConnection> KeyedTls::dial(const std::string& authority, const Deadline& deadline) const {
  Fd socket = BERTH_TRY(connect_tcp({true, authority}, deadline));
  auto connection = BERTH_TRY(connect_tls(std::move(socket), context_.get(), {}, deadline).within(authority));
  std::string key = BERTH_TRY(connection->peer_key().within(authority));
  return KeyedConnection{std::move(connection), std::move(key)};
}

Result<KeyedConnection> KeyedTls::accept(Fd socket, const Deadline& deadline) const {
  auto connection = BERTH_TRY(accept_tls(std::move(socket), context_.get(), deadline));
  std::string key = BERTH_TRY(connection->peer_key());
  return KeyedConnection{std::move(connection), std::move(key)};
}

}  // namespace berth
