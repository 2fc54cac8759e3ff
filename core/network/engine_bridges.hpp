// SPDX-License-Identifier: Apache-2.0
// The bridges of Docker, Podman and libvirt. What a container sends to one is that engine's to judge too.
#pragma once

#include <array>
#include <set>
#include <string_view>

namespace berth::network {

/// The firewall takes a bridge whose name begins so for an engine's, from the moment that it is made.
inline constexpr std::array<std::string_view, 5> engine_bridge_prefixes{"docker", "br-", "podman", "cni-", "virbr"};

/// The indexes of the links with one of those prefixes that lead out of the machine, such as a br-lan: one that carries
/// the default route, or whose name is not a generated one and that has a port other than a container's.
std::set<int> uplinks_named_like_engine_bridges();

}  // namespace berth::network
