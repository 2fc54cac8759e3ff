// SPDX-License-Identifier: Apache-2.0
// What a controller tells a node of the rest of the network. The node keeps the last, through its own restarts too.
#pragma once

#include "core/dns/names.hpp"
#include "core/model/record_kinds.hpp"

namespace berth::dns {

struct MeshPeer {
  std::string key;       ///< WireGuard's.
  std::string endpoint;  ///< Empty if it has to call first.
  std::string subnet;
  Strings networks;  ///< Those of this node's on which it has work.

  void fields(auto& field) {
    field.required("key", key);
    field.optional("endpoint", endpoint);
    field.required("subnet", subnet);
    field.optional("networks", networks);
  }
};

struct MeshView {
  static constexpr std::string_view kind = record_kinds::mesh_view;

  std::string subnet;   ///< The node's own. It moves there once no instance has an address.
  bool meshed = false;  ///< There are other nodes, so it must be able to reach them.
  bool hidden = false;  ///< They do not know its address.
  std::vector<MeshPeer> peers;
  std::vector<NameEntry> names;            ///< With the addresses that are on other nodes.
  std::map<std::string, Strings> members;  ///< By network: every address on another node, healthy or not.
  Strings claimed;   ///< Its own addresses that other nodes are told of. None of them goes to a new instance.
  Strings diverted;  ///< Members that are leaving or not yet ready, so that their addresses should lead to others.

  void fields(auto& field) {
    BERTH_FIELDS(field.optional, subnet, meshed, hidden, peers, names, members, claimed, diverted);
  }
};

/// Its text goes into firewall rules, so nothing in it may be other than what it should be.
Result<> validate(const MeshView& view);

}  // namespace berth::dns
