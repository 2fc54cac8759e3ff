// SPDX-License-Identifier: Apache-2.0
#include "core/api/http/router.hpp"

#include <sys/socket.h>

#include "support/files.hpp"

#include "core/model/protocol/error_codes.hpp"

namespace berth::api {
namespace {

using namespace std::chrono_literals;

constexpr auto client_timeout = 60s;

/// Under sudo everyone is root, so it also gives the user who logged in.
std::string local_user(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return "the socket";
  const auto login =
      parse_integer<uid_t>(read_file(cat("/proc/", peer.pid, "/loginuid")).value_or("")).value_or(peer.uid);
  const bool differs = login != peer.uid && login != static_cast<uid_t>(-1);
  return cat("uid ", peer.uid, differs ? cat(", logged in as uid ", login) : "");
}

bool permits(const engine::Caller& caller, Access access) {
  return caller.role == engine::Role::admin || access == Access::open || access == Access::read ||
         access == (caller.is_confined() ? Access::write : Access::read_node);
}

Result<> route(engine::Engine& engine, Exchange& exchange, const HttpRoutes& routes,
               const std::optional<engine::Caller>& caller) {
  exchange.caller = caller.value_or(engine::Caller{engine::Role::read_only});
  bool path_known = false;
  for (const HttpRoute& route : routes) {
    auto subject = match_route(route.pattern, exchange.path());
    path_known = path_known || subject;
    if (!subject || route.method != exchange.method()) continue;
    exchange.subject = *std::move(subject);
    if (!caller && route.access != Access::open) return exchange.ask_for_token();
    if (!permits(exchange.caller, route.access))
      return forbid("a ", name_of(exchange.caller.role), " token cannot do this");
    if (exchange.caller.is_confined() && exchange.project() != exchange.caller.project)
      return forbid("this token is for another project");
    BERTH_TRY(exchange.allow_only(route.parameters));
    const auto guard = engine.tokens.guard(exchange.caller, exchange.connection.fd());
    const engine::ActingFor acting(exchange.caller);
    return route.handle(engine, exchange);
  }
  if (!caller) return exchange.ask_for_token();
  if (path_known)
    return exchange.reply_error(invalid(quote(exchange.path()), " does not take ", exchange.method()), 405);
  return fail(Status::not_found, "there is no route ", quote(exchange.path()));
}

}  // namespace

std::optional<std::string> match_route(std::string_view pattern, std::string_view path) {
  const auto [before, after] = cut(pattern, '*');
  if (!after) return pattern == path ? std::optional<std::string>("") : std::nullopt;
  if (path.size() < pattern.size() || !path.starts_with(before) || !path.ends_with(*after)) return std::nullopt;
  return std::string(path.substr(before.size(), path.size() - before.size() - after->size()));
}

std::unique_ptr<HttpMessage> receive_request(Connection& connection, Json (*body_for)(const Error&)) {
  connection.set_patience(client_timeout);
  connection.set_deadline(Deadline::in(client_timeout));
  auto request = HttpMessage::receive_request(connection);
  connection.set_deadline({});
  if (!request && request.error().status == Status::invalid)
    (void)connection.write(response_head(400, {{"Connection", "close"}}) + body_for(request.error()).text());
  return request ? request.take() : nullptr;
}

bool serve_request(Connection& connection, engine::Engine& engine, const HttpRoutes& routes, const Identify& identify) {
  const auto request = receive_request(connection, error_body);
  if (!request) return false;
  Exchange exchange(connection, *request);
  auto handled = route(engine, exchange, routes, identify(exchange));
  if (!handled && exchange.answered()) exchange.break_off(handled.error());
  if (!handled && !exchange.answered()) handled = exchange.reply_error(handled.error());
  return handled && exchange.reusable();
}

void refuse_request(Connection& connection, const Error& why) {
  connection.set_deadline(Deadline::in(client_timeout));
  if (const auto request = HttpMessage::receive_request(connection))
    (void)Exchange(connection, **request).reply_error(why);
}

Identify by_token(engine::Tokens& tokens, bool remote) {
  return [&tokens, remote](const Exchange& exchange) -> std::optional<engine::Caller> {
    if (!remote) return engine::Caller{.actor = local_user(exchange.connection.fd()), .local = true};
    const auto [scheme, secret] = cut(exchange.header("authorization"), ' ');
    return lower(scheme) == "bearer" ? tokens.recognise(trim(secret.value_or(""))) : std::nullopt;
  };
}

}  // namespace berth::api
