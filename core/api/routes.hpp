#pragma once

#include "core/api/server.hpp"
#include "core/node/node.hpp"

namespace berth {

/// Binds a handler to the node that it serves.
inline auto on(Node& node, Result<> (*handler)(Node&, Exchange&)) { return std::bind_front(handler, std::ref(node)); }

/// All of them.
HttpRoutes node_routes(Node& node, Tokens& tokens);
HttpRoutes image_routes(Node& node);
HttpRoutes job_routes(Node& node);
HttpRoutes service_routes(Node& node);
HttpRoutes volume_routes(Node& node);

Result<> exec_in_service(Node& node, Exchange& exchange);
Result<> attach_to_service(Node& node, Exchange& exchange);
/// On the loop's thread.
std::string metrics_text(Node& node);
/// A client hears of an instance's end just before it is destroyed. This waits a moment for that to be done.
void let_removals_finish(Node& node);

}  // namespace berth
