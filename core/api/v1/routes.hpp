// SPDX-License-Identifier: Apache-2.0
// berth's own HTTP API, which openapi.yaml describes. Each handler only translates a request for the engine.
#pragma once

#include "core/api/http/router.hpp"

namespace berth::api {

const HttpRoutes& all_routes();
/// Those that a node serves through a controller's tunnel. Only a build runs anything: other work is placed.
const HttpRoutes& tunnel_routes();

// The parts of those. The volumes' and the replicas' must come before the services', whose names would match theirs.
HttpRoutes image_routes();
HttpRoutes build_routes();
HttpRoutes tunnel_build_routes();
HttpRoutes job_routes();
HttpRoutes job_log_routes();
HttpRoutes job_stream_routes();
HttpRoutes volume_routes();
HttpRoutes network_routes();
HttpRoutes replica_routes();
HttpRoutes service_routes();
HttpRoutes cluster_routes();

std::string metrics_text(engine::Engine& engine);
/// From the parameters follow, tail, since_ms, stdout_offset and stderr_offset.
Result<engine::LogOptions> log_options_of(const Exchange& exchange);
/// From the path and the parameters project and replica.
Result<engine::ReplicaRef> replica_ref_of(const Exchange& exchange);

}  // namespace berth::api
