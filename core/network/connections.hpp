// SPDX-License-Identifier: Apache-2.0
// The kernel's table of the connections that pass through the node. Any thread; each call reads the whole table once.
#pragma once

#include <functional>
#include <set>

#include "core/model/syntax/address.hpp"

namespace berth::network {

/// Those of the addresses that have accepted, or are being asked for, a TCP connection that they have not yet closed.
Result<std::set<Address>> addresses_with_open_connections(const std::set<Address>& addresses);

/// A connection, datagrams between two ports, or a run of pings. The last two have no end, so they keep their first
/// destination for as long as their client goes on sending.
struct Flow {
  uint8_t protocol = 0;
  Address source;
  Endpoint original;    ///< The destination that the client gave.
  Endpoint translated;  ///< After NAT.
  uint32_t mark = 0;
};

/// The next packet of each flow that is `stale` meets the rules as a new one.
Result<> forget_flows(const std::function<bool(const Flow&)>& stale);

}  // namespace berth::network
