// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>
#include <set>

#include "core/model/syntax/address.hpp"

namespace berth::network {

/// Keys are in base64.
struct WireguardPeer {
  std::string key;
  std::optional<Endpoint> endpoint;
  Subnet subnet;
  bool keep_alive = false;

  bool operator==(const WireguardPeer&) const = default;
};

/// Keeps the node's WireGuard link, its MTU and its routes equal to a list of peers. One thread at a time.
class MeshLink {
 public:
  /// wireguard-go's sockets are the whole machine's, so the link is named after the node.
  MeshLink(const std::string& node_id, std::string secret, uint16_t port);

  /// Makes the link again if it has gone. A peer that has not changed keeps its session.
  Result<> apply(const std::vector<WireguardPeer>& peers, Address gateway);
  void remove();
  /// The unreachable routes to all that have been peers. Only once no instance is left.
  void remove_fences();

 private:
  std::string name_;
  std::string secret_;
  uint16_t port_;
  int link_ = 0;
  int mtu_ = 0;
  Address gateway_;
  std::vector<WireguardPeer> peers_;
  std::set<Subnet> fenced_;
};

}  // namespace berth::network
