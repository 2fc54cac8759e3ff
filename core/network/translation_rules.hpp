// SPDX-License-Identifier: Apache-2.0
// The rules that change a connection's destination: published ports, and old addresses.
#pragma once

#include "core/network/firewall_state.hpp"
#include "core/network/ruleset.hpp"

namespace berth::network {

void add_translation_rules(Ruleset& rules, const FirewallState& state);

}  // namespace berth::network
