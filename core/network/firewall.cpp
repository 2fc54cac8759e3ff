// SPDX-License-Identifier: Apache-2.0
#include "core/network/firewall.hpp"

#include "core/base/log.hpp"
#include "core/network/flow_moves.hpp"

namespace berth::network {

Result<> Firewall::apply(Nftables& nftables, const Subnet& subnet, const FirewallState& state) {
  if (state_ == state) return {};
  Ruleset rules = rules_for(state);
  const std::string change = state_ ? change_script(subnet, rules_, rules) : "";
  if (!state_ || (!change.empty() && !nftables.commit(change)))
    BERTH_TRY(nftables.commit(replacement_script(subnet, rules)));
  if (const auto moved = move_flows(subnet, state_, state); !moved) log::warning(moved.error().message);
  state_ = state;
  rules_ = std::move(rules);
  return {};
}

}  // namespace berth::network
