// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/api/docker/containers/create_request.hpp"

namespace berth::api::docker {

/// What POST /networks/create asks for. It is pure.
Result<NetworkSpec> read_network_request(const Json& body);

}  // namespace berth::api::docker
