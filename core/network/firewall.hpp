// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/network/firewall_rules.hpp"
#include "core/network/nftables.hpp"

namespace berth::network {

/// Keeps the kernel's table `inet berth` equal to a state.
class Firewall {
 public:
  /// Does nothing if that is already the state.
  Result<> apply(Nftables& nftables, const Subnet& subnet, const FirewallState& state);
  /// The next apply() makes the table anew.
  void forget() { state_.reset(); }

 private:
  std::optional<FirewallState> state_;
  Ruleset rules_;
};

}  // namespace berth::network
