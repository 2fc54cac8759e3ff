// Which node has which subnet. All of it is pure.
#pragma once

#include "core/cluster/records.hpp"
#include "core/model/controller_config.hpp"

namespace berth {

using TargetMap = std::map<std::string, Target>;

/// The changes to the subnets that are kept for targets, by id. A node keeps the one that it is on if that is free, and
/// is either in its file or in use. Any other gets the first free one of the pool, and a retired one only if there is
/// no other.
StringMap allot_subnets(const TargetMap& targets, const SubnetPool& pool,
                        const std::map<std::string, RetiredSubnet>& retired = {});

/// Names the subnet, and its node, that the one which this target is on overlaps. Empty if there is none.
std::string subnet_rival(const TargetMap& targets, const Target& target);

}  // namespace berth
