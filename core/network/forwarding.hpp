// SPDX-License-Identifier: Apache-2.0
// The kernel's switches for forwarding. berth turns one on by writing 2, which the kernel takes as it takes 1. Everyone
// else writes 1, so the value itself says, for as long as it lasts, whether anything but berth needs it.
#pragma once

#include "core/network/firewall_state.hpp"

namespace berth::network {

/// What the firewall must have before turn_forwarding_on(). `wanted` is whether that is about to be called.
std::optional<ForwardingGuard> forwarding_guard(bool ipv6, bool wanted);

/// Does nothing if it is on.
Result<> turn_forwarding_on(bool ipv6);
/// For both families, where only berth needed it.
void turn_forwarding_off();

/// A packet that is readmitted comes by loopback with a foreign source, which a strict reverse-path filter would drop.
Result<> allow_readmission();

}  // namespace berth::network
