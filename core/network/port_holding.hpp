// SPDX-License-Identifier: Apache-2.0
// Which sockets keep other programs off the published ports.
#pragma once

#include "core/model/protocol/relay.hpp"
#include "core/policy/services/service.hpp"

namespace berth::network {

/// As on Docker, one that a user has stopped lets its ports go, and one on the host's network binds them itself.
bool holds_its_ports(const policy::Service& service);

/// With those that are not guarded on IPv4 only.
ServicePorts ports_in_effect(const policy::Service& service, ServicePorts ports);

relay::Holdings holdings_of(const policy::ServiceMap& services);

/// Fails, naming the port, if one of the machine's programs has it, or if the machine lacks its address. What berth's
/// own services have is no obstacle.
Result<> check_port_is_free(const ServicePort& port, const ServicePorts& own);

}  // namespace berth::network
