// SPDX-License-Identifier: Apache-2.0
// The machine's own firewall: nftables, iptables-legacy, and ufw, firewalld or Docker on top of them. An accept in
// berth's table does not bind it, so it needs exceptions of its own. Any thread; each call runs programs.
#pragma once

#include "core/network/filter_chains.hpp"

namespace berth::network {

/// What the node acts on.
struct HostFirewall {
  bool filters_input = false;
  InputPolicies policies;
  bool operator==(const HostFirewall&) const = default;
};

Result<FilterChains> read_host_firewall();

/// Adds the exceptions that are missing. One that cannot be added is among the `problems`.
Result<HostFirewall> make_way_in_host_firewall(Strings& problems);
void withdraw_from_host_firewall();

/// iptables-legacy tells nobody of a change. This runs nothing.
bool has_legacy_firewall();

}  // namespace berth::network
