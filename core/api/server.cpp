#include "core/api/server.hpp"

#include "core/log/log.hpp"
#include "support/files.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

constexpr auto client_patience = 60s;

/// What the wildcard matches.
std::optional<std::string> match(std::string_view pattern, std::string_view path) {
  const auto [before, after] = cut(pattern, '*');
  if (!after) return pattern == path ? std::optional<std::string>("") : std::nullopt;
  if (path.size() < pattern.size() || !path.starts_with(before) || !path.ends_with(*after)) return std::nullopt;
  return std::string(path.substr(before.size(), path.size() - before.size() - after->size()));
}

}  // namespace

Result<> Server::listen(const std::string& path) {
  if (struct stat status{}; ::lstat(path.c_str(), &status) == 0) {
    if (!S_ISSOCK(status.st_mode)) return invalid(path, " exists and is not a socket; check api.socket");
    if (connect_unix(path))
      return fail(Status::conflict, "another program is listening on ", path, "; check api.socket");
    ::unlink(path.c_str());
  }
  BERTH_TRY(make_folders(parent_of(path), 0755));
  local_.socket = BERTH_TRY(listen_unix(path, 0600));
  path_ = path;
  return {};
}

void Server::remove_socket() const { ::unlink(path_.c_str()); }

Result<> Server::listen(const Endpoint& endpoint, const std::string& certificate_file, const std::string& key_file) {
  remote_.tls = BERTH_TRY(make_tls_acceptor(certificate_file, key_file));
  remote_.socket = BERTH_TRY(endpoint.bind(SOCK_STREAM));
  if (::listen(remote_.socket.get(), SOMAXCONN) != 0) return cannot("listen on ", endpoint.text());
  return {};
}

void Server::serve(HttpRoutes routes, Tokens& tokens) {
  routes_ = std::move(routes);
  tokens_ = &tokens;
  accept_connections(local_);
  if (remote_.socket) accept_connections(remote_);
}

void Server::accept_connections(Listener& listener) {
  loop_.while_readable(listener.socket, [this, &listener] {
    const int socket = ::accept4(listener.socket.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0 && errno != EAGAIN && errno != ECONNABORTED) {
      log::warning(cannot("accept a connection").message);
      listener.pause = loop_.after(1s, [this, &listener] { accept_connections(listener); });
      return false;
    }
    if (socket >= 0 && listener.threads.load() >= max_connections) {
      const std::string body = error_body(fail(Status::unavailable, "the node has too many connections")).text();
      (void)send_with_descriptors(Fd(socket).get(), response_head(503, {{"Connection", "close"}}) + body, {},
                                  Deadline::in(0s));
    } else if (socket >= 0) {
      listener.threads.submit([this, socket, &listener] { converse(Fd(socket), listener.tls); });
    }
    return true;
  });
}

void Server::converse(Fd socket, const TlsAcceptor& tls) const {
  const auto opened = tls ? tls(std::move(socket), Deadline::in(10s)) : std::make_unique<Connection>(std::move(socket));
  if (!opened) return;
  for (Connection& connection = **opened;;) {
    connection.set_patience(client_patience);
    connection.set_deadline(Deadline::in(client_patience));
    const auto request = HttpMessage::receive_request(connection);
    connection.set_deadline({});
    if (!request) {
      if (request.error().status != Status::invalid) return;
      (void)connection.write(response_head(400, {{"Connection", "close"}}) + error_body(request.error()).text());
      return;
    }
    Exchange exchange(connection, **request);
    auto handled = route(exchange, tls != nullptr);
    if (!handled && !exchange.answered()) handled = exchange.reply_error(handled.error());
    if (!handled || !exchange.reusable()) return;
  }
}

Result<> Server::route(Exchange& exchange, bool needs_token) const {
  const auto [scheme, secret] = cut(exchange.header("authorization"), ' ');
  const auto caller = !needs_token                ? Caller{}
                      : lower(scheme) == "bearer" ? tokens_->recognise(trim(secret.value_or("")))
                                                  : std::nullopt;
  exchange.caller = caller.value_or(Caller{Scope::read_only});
  bool path_known = false;
  for (const HttpRoute& route : routes_) {
    auto subject = match(route.pattern, exchange.path());
    path_known = path_known || subject;
    if (!subject || route.method != exchange.method()) continue;
    exchange.subject = *std::move(subject);
    if (!caller && route.access != Access::open) return exchange.ask_for_token();
    if (!permits(exchange.caller, route.access))
      return exchange.forbid(cat("a ", name_of(exchange.caller.scope), " token cannot do this"));
    if (exchange.caller.scope == Scope::project && exchange.parameter("project") != exchange.caller.project) {
      return exchange.forbid("this token is for another project");
    }
    BERTH_TRY(exchange.allow_only(route.parameters));
    return route.handle(exchange);
  }
  if (!caller) return exchange.ask_for_token();
  if (path_known)
    return exchange.reply_error(invalid(quote(exchange.path()), " does not take ", exchange.method()), 405);
  return fail(Status::not_found, "there is no route ", quote(exchange.path()));
}

}  // namespace berth
