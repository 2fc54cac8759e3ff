// SPDX-License-Identifier: Apache-2.0
// The rules that follow from a FirewallState. docs/internals/network.md explains them.
#pragma once

#include "core/network/firewall_state.hpp"
#include "core/network/ruleset.hpp"

namespace berth::network {

Ruleset rules_for(const FirewallState& state);

/// Deletes berth's tables, but for that of egress, whether or not they are there.
std::string removal_script();
/// Makes them anew. A packet can pass between the old hooks and the new and meet neither, so this is for when the old
/// ones are unknown.
std::string replacement_script(const Subnet& subnet, const Ruleset& rules);
/// Empty if there is nothing to do.
std::string change_script(const Subnet& subnet, const Ruleset& before, const Ruleset& after);

}  // namespace berth::network
