#include "core/api/server.hpp"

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

Result<> route(Exchange& exchange, const HttpRoutes& routes, const std::optional<Caller>& caller) {
  exchange.caller = caller.value_or(Caller{Scope::read_only});
  bool path_known = false;
  for (const HttpRoute& route : routes) {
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

}  // namespace

bool serve_request(Connection& connection, const HttpRoutes& routes, const Identify& identify) {
  connection.set_patience(client_patience);
  connection.set_deadline(Deadline::in(client_patience));
  const auto request = HttpMessage::receive_request(connection);
  connection.set_deadline({});
  if (!request) {
    if (request.error().status == Status::invalid)
      (void)connection.write(response_head(400, {{"Connection", "close"}}) + error_body(request.error()).text());
    return false;
  }
  Exchange exchange(connection, **request);
  auto handled = route(exchange, routes, identify(exchange));
  if (!handled && !exchange.answered()) handled = exchange.reply_error(handled.error());
  return handled && exchange.reusable();
}

void refuse_request(Connection& connection, const Error& why) {
  connection.set_deadline(Deadline::in(client_patience));
  if (const auto request = HttpMessage::receive_request(connection))
    (void)Exchange(connection, **request).reply_error(why);
}

Identify by_token(Tokens& tokens, bool remote) {
  return [&tokens, remote](const Exchange& exchange) -> std::optional<Caller> {
    if (!remote) return Caller{};
    const auto [scheme, secret] = cut(exchange.header("authorization"), ' ');
    return lower(scheme) == "bearer" ? tokens.recognise(trim(secret.value_or(""))) : std::nullopt;
  };
}

Result<> Server::listen(const std::string& path) {
  if (struct stat status{}; ::lstat(path.c_str(), &status) == 0) {
    if (!S_ISSOCK(status.st_mode)) return invalid(path, " exists and is not a socket; check api.socket");
    if (connect_unix(path))
      return fail(Status::conflict, "another program is listening on ", path, "; check api.socket");
    ::unlink(path.c_str());
  }
  BERTH_TRY(make_folders(parent_of(path), 0755));
  local_.adopt(BERTH_TRY(listen_unix(path, 0600)));
  path_ = path;
  return {};
}

Result<> Server::listen(const DaemonConfig& config) {
  if (config.listen) {
    tls_ = BERTH_TRY(make_tls_acceptor(config.tls_certificate, config.tls_key));
    BERTH_TRY(remote_.listen(*config.listen));
  }
  return listen(config.socket);
}

void Server::remove_socket() const { ::unlink(path_.c_str()); }

void Server::serve(EventLoop& loop, Handler handler) {
  handler_ = std::move(handler);
  const std::string refusal = response_head(503, {{"Connection", "close"}}) +
                              error_body(fail(Status::unavailable, "the daemon has too many connections")).text();
  const auto serve_local = [this](Fd socket) {
    for (Connection connection(std::move(socket)); handler_(connection, false);) continue;
  };
  const auto serve_remote = [this](Fd socket) {
    for (const auto opened = tls_(std::move(socket), Deadline::in(10s)); opened && handler_(**opened, true);) continue;
  };
  local_.start(loop, serve_local, refusal);
  remote_.start(loop, serve_remote, refusal);
}

}  // namespace berth
