#pragma once

#include "core/api/daemon.hpp"
#include "core/api/server.hpp"

namespace berth {

class Controller;

/// Binds a handler to the daemon that it serves.
inline auto on(Daemon& daemon, auto handler) { return std::bind_front(handler, std::ref(daemon)); }

/// All of them. On a node there is no controller.
HttpRoutes daemon_routes(Daemon& daemon, Tokens& tokens, Controller* controller);
HttpRoutes image_routes(Daemon& daemon);
HttpRoutes job_routes(Daemon& daemon);
HttpRoutes service_routes(Daemon& daemon);
HttpRoutes cluster_routes(Controller* controller);

std::string metrics_text(Daemon& daemon);
/// A feed of the job that the path names.
Result<Feed> watch_named_job(Daemon& daemon, const Exchange& exchange);
/// Fails if the client leaves first.
Result<Job> wait_for_job(Exchange& exchange, JobFeed& feed, bool (*wanted)(const Job&));
inline bool has_ended(const Job& job) { return job.ended(); }

}  // namespace berth
