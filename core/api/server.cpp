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
  listener_ = BERTH_TRY(listen_unix(path, 0600));
  path_ = path;
  return {};
}

void Server::remove_socket() const { ::unlink(path_.c_str()); }

void Server::serve(HttpRoutes routes) {
  routes_ = std::move(routes);
  accept_connections();
}

void Server::accept_connections() {
  loop_.while_readable(listener_, [this] {
    const int socket = ::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC);
    if (socket < 0 && errno != EAGAIN && errno != ECONNABORTED) {
      log::warning(cannot("accept a connection").message);
      pause_ = loop_.after(1s, [this] { accept_connections(); });
      return false;
    }
    if (socket >= 0 && threads_.load() >= max_connections) {
      const std::string body = error_body(fail(Status::unavailable, "the node has too many connections")).text();
      (void)send_with_descriptors(Fd(socket).get(), response_head(503, {{"Connection", "close"}}) + body, {},
                                  Deadline::in(0s));
    } else if (socket >= 0) {
      threads_.submit([this, socket] { converse(Fd(socket)); });
    }
    return true;
  });
}

void Server::converse(Fd socket) const {
  Connection connection(std::move(socket));
  for (;;) {
    connection.set_patience(client_patience);
    const auto request = HttpMessage::receive_request(connection);
    if (!request) {
      if (request.error().status != Status::invalid) return;
      (void)connection.write(response_head(400, {{"Connection", "close"}}) + error_body(request.error()).text());
      return;
    }
    Exchange exchange(connection, **request);
    auto handled = route(exchange);
    if (!handled && !exchange.answered()) handled = exchange.reply_error(handled.error());
    if (!handled || !exchange.reusable()) return;
  }
}

Result<> Server::route(Exchange& exchange) const {
  bool path_known = false;
  for (const HttpRoute& route : routes_) {
    auto subject = match(route.pattern, exchange.path());
    path_known = path_known || subject;
    if (!subject || route.method != exchange.method()) continue;
    exchange.subject = *std::move(subject);
    BERTH_TRY(exchange.allow_only(route.parameters));
    return route.handle(exchange);
  }
  if (path_known)
    return exchange.reply_error(invalid(quote(exchange.path()), " does not take ", exchange.method()), 405);
  return fail(Status::not_found, "there is no route ", quote(exchange.path()));
}

}  // namespace berth
