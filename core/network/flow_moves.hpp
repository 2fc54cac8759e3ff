// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/network/firewall_state.hpp"

namespace berth::network {

/// Has the kernel forget the datagram flows that new rules would lead elsewhere. Without `before`, flows may be left
/// from any rules.
Result<> move_flows(const Subnet& subnet, const std::optional<FirewallState>& before, const FirewallState& after);

}  // namespace berth::network
