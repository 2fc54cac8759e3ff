// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/routes.hpp"

#include "core/api/http/router.hpp"
#include "core/model/protocol/error_codes.hpp"

namespace berth::api::docker {
namespace {

const Routes& every_route() {
  static const Routes routes = [] {
    Routes all;
    for (const Routes& part :
         {build_routes(), container_list_routes(), container_routes(), event_routes(), file_routes(), image_routes(),
          network_routes(), registry_routes(), stream_routes(), system_routes(), usage_routes(), volume_routes()})
      all.insert(all.end(), part.begin(), part.end());
    return all;
  }();
  return routes;
}

/// Takes the version off the path.
Result<int> take_version(std::string& path) {
  const std::string first = path.substr(0, path.find('/', 1));
  if (!first.starts_with("/v") || !consists_of(first.substr(2), "0123456789.")) return newest_version;
  path.erase(0, first.size());
  const std::string asked = first.substr(2);
  const auto [major, minor] = cut(asked, '.');
  const std::pair version(parse_integer<int>(major).value_or(0), parse_integer<int>(minor.value_or("")).value_or(0));
  // Clients look for these words, to choose another version.
  if (version < std::pair(1, oldest_version))
    return invalid("client version ", asked, " is too old. Minimum supported API version is 1.", oldest_version);
  if (version > std::pair(1, newest_version))
    return invalid("client version ", asked, " is too new. Maximum supported API version is 1.", newest_version);
  return version.second;
}

Result<> dispatch(engine::Engine& engine, Exchange& exchange, Reach socket) {
  std::string path = exchange.path();
  const int version = BERTH_TRY(take_version(path));
  for (const Route& route : every_route()) {
    auto subject = route.method == exchange.method() ? match_route(route.pattern, path) : std::nullopt;
    if (!subject) continue;
    if (socket == Reach::viewer && route.reach != Reach::viewer)
      return forbid("this socket is read-only, and does not serve ", route.method, ' ', route.pattern);
    return route.handle({engine, exchange, version, socket == Reach::viewer, *std::move(subject)});
  }
  if (socket == Reach::viewer && exchange.method() != "GET" && exchange.method() != "HEAD")
    return forbid("this socket is read-only, and does not serve ", printable(exchange.method()), ' ', quote(path));
  return fail(Status::not_found, "page not found: berth has no route ", printable(exchange.method()), ' ', quote(path));
}

}  // namespace

bool serve_request(Connection& connection, engine::Engine& engine, Reach socket) {
  const auto message = receive_request(connection, error_message);
  if (!message) return false;
  Exchange exchange(connection, *message);
  if (socket == Reach::viewer) exchange.caller.role = engine::Role::read_only;
  exchange.caller.local = socket == Reach::full;
  exchange.usual_headers = {{"Api-Version", cat("1.", newest_version)},
                            {"Docker-Experimental", "false"},
                            {"Ostype", "linux"},
                            {"Server", "berth/" BERTH_VERSION " (linux)"}};
  auto handled = dispatch(engine, exchange, socket);
  if (handled) return exchange.reusable();
  const Error& why = handled.error();
  if (exchange.answered()) return false;
  const auto sent = exchange.method() == "HEAD" ? exchange.send_head(http_status(why), {})
                                                : exchange.reply(http_status(why), error_message(why));
  if (!sent || exchange.reusable()) return static_cast<bool>(sent);
  // A client that is still sending would report the broken connection, and not the refusal.
  connection.set_deadline(Deadline::in(std::chrono::seconds(10)));
  (void)message->drain([](std::string_view /*piece*/) { return Result<>(); });
  return false;
}

}  // namespace berth::api::docker
