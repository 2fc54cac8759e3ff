// SPDX-License-Identifier: Apache-2.0
// Changes to a standalone container that take effect while it runs. They block, so they are not for the loop's thread,
// and only one may be under way at a time.
#pragma once

#include "core/node/engine/containers/lookup.hpp"

namespace berth::node {

/// As ContainerApi::update().
Result<> update_container(Node& node, const std::string& id, const engine::ContainerApi::Edit& edit);

/// With no membership, the container leaves the network.
Result<> change_network(Node& node, const std::string& id, const NetworkRecord& network,
                        const std::optional<Membership>& membership, const engine::ContainerApi::Edit& edit);

}  // namespace berth::node
