// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/base/event_loop.hpp"
#include "core/dns/mesh_view.hpp"
#include "core/model/node_info.hpp"
#include "core/model/settings/node_config.hpp"
#include "core/network/mesh_link.hpp"
#include "core/network/network.hpp"
#include "core/store/store.hpp"

namespace berth::node {

/// The node's subnet in a cluster, and its WireGuard link to the other nodes. Use it on the loop's thread.
class MeshMembership {
 public:
  /// `moved` runs when the node has moved to another subnet.
  MeshMembership(EventLoop& loop, network::Network& network, store::Store& store, std::function<void()> moved)
      : loop_(loop), network_(network), store_(store), moved_(std::move(moved)) {}

  /// Before the network is set up, since it may choose its subnet.
  Result<> recover(const NodeConfig& config, const std::string& node_id);
  /// Brings the link to the view's peers.
  Result<> apply();
  /// Moves to its subnet if it can, and applies it.
  Result<> take_view(dns::MeshView view);
  void remove_link();

  [[nodiscard]] std::optional<NetworkInfo> info() const;
  /// The last that a controller gave.
  [[nodiscard]] const dns::MeshView& view() const { return view_; }

 private:
  EventLoop& loop_;
  network::Network& network_;
  store::Store& store_;
  std::function<void()> moved_;
  dns::MeshView view_;
  NetworkInfo info_;
  std::optional<network::MeshLink> link_;  ///< If the node listens for controllers.
  EventLoop::Ticket next_check_;
};

}  // namespace berth::node
