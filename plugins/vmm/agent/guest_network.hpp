// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "plugins/vmm/channel/protocol.hpp"

namespace berth::vmm {

/// Loopback, and eth0 if the order has a network.
Result<> configure_network(const GuestOrder& order);

}  // namespace berth::vmm
