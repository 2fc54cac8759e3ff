#pragma once

#include "core/api/server.hpp"
#include "core/node/node.hpp"

namespace berth {

/// Binds a handler to the node that it serves.
inline auto on(Node& node, Result<> (*handler)(Node&, Exchange&)) { return std::bind_front(handler, std::ref(node)); }

/// All of them.
HttpRoutes node_routes(Node& node);
HttpRoutes image_routes(Node& node);
HttpRoutes job_routes(Node& node);

}  // namespace berth
