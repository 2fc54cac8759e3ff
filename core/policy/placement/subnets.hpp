// SPDX-License-Identifier: Apache-2.0
// Which node has which subnet. All of it is pure.
#pragma once

#include "core/model/cluster.hpp"
#include "core/model/settings/controller_config.hpp"

namespace berth::policy {

using NodeRecords = std::map<std::string, NodeRecord>;

/// The changes to the subnets that are kept for nodes, by id. A node keeps the one that it is on if that is free, and
/// is either in its file or in use. Any other gets the first free one of the pool, and a retired one only if there is
/// no other.
StringMap allot_subnets(const NodeRecords& nodes, const SubnetPool& pool,
                        const std::map<std::string, RetiredSubnet>& retired = {});

/// Names the subnet, and its node, that the one which this node is on overlaps. Empty if there is none.
std::string subnet_rival(const NodeRecords& nodes, const NodeRecord& node);

}  // namespace berth::policy
