// SPDX-License-Identifier: Apache-2.0
// News of the connections to the node that the firewall refused, through NFLOG.
#pragma once

#include "core/model/syntax/address.hpp"

namespace berth::network {

/// The socket that the rules for FirewallState::log_refusals report to.
Result<Fd> open_refusal_log();

struct RefusedConnection {
  Address source;
  uint16_t port = 0;
  bool udp = false;
};

/// Those that are waiting on the socket. It does not block.
std::vector<RefusedConnection> read_refusals(int socket);

}  // namespace berth::network
