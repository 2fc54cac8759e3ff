// SPDX-License-Identifier: Apache-2.0
// core/api/docker: Docker's Engine API, as an adapter over core/engine. Its names and shapes stop here.
#pragma once

#include "core/api/docker/request.hpp"

namespace berth::api::docker {

/// Which sockets have a route.
enum class Reach {
  full,
  /// The read-only one too. It changes nothing, and shows no file of a container's or an image's.
  viewer,
};

struct Route {
  std::string method;
  std::string pattern;  ///< Without the version. One `*` in it matches any text.
  /// An error that it returns is sent, unless it has already answered.
  Result<> (*handle)(const Request&);
  Reach reach = Reach::full;
};

/// The first that matches a request takes it.
using Routes = std::vector<Route>;

Routes image_routes();
Routes registry_routes();
Routes build_routes();
Routes system_routes();

Routes container_list_routes();
Routes container_routes();
Routes stream_routes();
Routes file_routes();
Routes usage_routes();
Routes event_routes();
Routes network_routes();
Routes volume_routes();

/// Answers the connection's next request. Returns whether another may follow.
bool serve_request(Connection& connection, engine::Engine& engine, Reach socket);

}  // namespace berth::api::docker
