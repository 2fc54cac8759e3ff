// SPDX-License-Identifier: Apache-2.0
// core/api: protocols, as adapters over core/engine. This takes each HTTP request to its handler.
#pragma once

#include "core/api/http/exchange.hpp"
#include "core/engine/engine.hpp"

namespace berth::api {

/// What a route asks of its caller. A project's token is always confined to its project.
enum class Access {
  open,       ///< No token.
  read,       ///< Any token.
  read_node,  ///< It shows every project, so not a project's token.
  write,      ///< Not a read-only token.
  admin,
};
constexpr std::array<std::string_view, 5> names(Access /*tag*/) {
  return {"open", "read", "read_node", "write", "admin"};
}

struct HttpRoute {
  std::string method;
  std::string pattern;  ///< One `*` in it matches any text.
  Access access;
  /// An error that it returns is sent, unless it has already answered.
  Result<> (*handle)(engine::Engine&, Exchange&);
  Strings parameters;
};
/// The first that matches a request takes it.
using HttpRoutes = std::vector<HttpRoute>;

/// Who sent a request, if they have shown it.
using Identify = std::function<std::optional<engine::Caller>(const Exchange&)>;
/// The socket's caller is the administrator, and a remote one is whoever has the token.
Identify by_token(engine::Tokens& tokens, bool remote);

/// What the one `*` in the pattern matches, if the path fits it.
std::optional<std::string> match_route(std::string_view pattern, std::string_view path);

/// The head of the connection's next request, or null if there is none. One that is malformed is answered here.
std::unique_ptr<HttpMessage> receive_request(Connection& connection, Json (*body_for)(const Error&));

/// Answers the connection's next request. Returns whether another may follow.
bool serve_request(Connection& connection, engine::Engine& engine, const HttpRoutes& routes, const Identify& identify);
/// Answers the next request with an error, whatever it is.
void refuse_request(Connection& connection, const Error& why);

}  // namespace berth::api
