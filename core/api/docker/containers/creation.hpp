// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/api/docker/containers/create_request.hpp"
#include "core/api/docker/request.hpp"

namespace berth::api::docker {

/// POST /containers/create
Result<> create_container(const Request& request);

/// Takes on what an endpoint has besides its membership, and notes what its client said in `settings`.
Result<> add_endpoint(const NetworkRecord& network, const EndpointRequest& endpoint, ReplicaSpec& spec,
                      ServicePolicy& policy, Json& settings);

/// Changes the member of an object, which becomes an object too.
void put_within(Json& object, std::string_view member, std::string_view key, Json value);

}  // namespace berth::api::docker
