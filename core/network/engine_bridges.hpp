// SPDX-License-Identifier: Apache-2.0
// The bridges of Docker, Podman and libvirt. What a container sends to one is that engine's to judge too.
#pragma once

#include <array>
#include <set>

namespace berth::network {

/// The firewall takes a bridge with such a name for an engine's, from the moment that it is made.
inline constexpr std::array engine_bridge_patterns{"docker*", "br-*", "podman*", "cni-*", "virbr*"};

/// The indexes of the links with such names that lead out of the machine, such as a br-lan: one that carries
/// the default route, or whose name is not a generated one and that has a port other than a container's.
std::set<int> uplinks_named_like_engine_bridges();

}  // namespace berth::network
