// Networks and volumes, as a node and a controller alike serve them.
#pragma once

#include "core/api/routes.hpp"

namespace berth {

/// They must come before the routes of services, whose names would match theirs.
HttpRoutes volume_routes(Daemon& daemon);
HttpRoutes network_routes(Daemon& daemon);

/// Gives the job the volumes that it names. An empty project means that the caller named none.
Result<> resolve_job(Daemon& daemon, JobSpec& spec, const std::string& project, const Caller& caller);

/// Answers a request to take a project down. `remove_services` returns once they have gone.
Result<> take_down(Daemon& daemon, Exchange& exchange, const std::function<Result<>()>& remove_services);

}  // namespace berth
