#pragma once

#include "core/model/address.hpp"

namespace berth {

/// The UDP and the TCP socket, in that order, at which the resolver of this folder answers. It needs no help from the
/// resolver, so that may be of any version.
Result<std::vector<Fd>> copy_resolver_sockets(const std::string& folder, const Endpoint& endpoint);

}  // namespace berth
