// SPDX-License-Identifier: Apache-2.0
// News of the connections to the node that the firewall refused, through NFLOG.
#pragma once

#include "core/network/netlink.hpp"

namespace berth::network {

/// The socket that the rules for FirewallState::log_refusals report to.
Result<Netlink> open_refusal_log();

struct RefusedConnection {
  Address source;
  uint16_t port = 0;
  bool udp = false;
};

/// Those that are waiting on the socket. It does not block.
std::vector<RefusedConnection> read_refusals(const Netlink& log);

}  // namespace berth::network
