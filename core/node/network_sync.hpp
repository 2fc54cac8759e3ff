// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/network/relay_link.hpp"
#include "core/network/resolver_link.hpp"
#include "core/node/host_firewall_watch.hpp"
#include "core/node/mesh_membership.hpp"
#include "core/node/refusal_watch.hpp"
#include "core/policy/services/ports.hpp"
#include "core/runtime/address_book.hpp"

namespace berth::node {

/// Keeps the firewall, the resolver and the relay in step with the services, and puts them back when they are lost. Use
/// it on the loop's thread.
class NetworkSync {
 public:
  NetworkSync(EventLoop& loop, network::Network& network, store::Store& store, const std::string& helper_dir,
              const std::string& data_dir, std::function<void()> refusals_changed);

  /// A part that cannot be set up is logged, and the work that needs it is then refused. Fails on damaged records.
  Result<> set_up(const NodeConfig& config, const std::string& node_id, const std::vector<InstanceRecord>& instances);
  /// What the rules and names are made from.
  void follow(const policy::ServiceMap& services, runtime::AddressBook& addresses);
  /// Something has happened that could change them. Returns its number.
  uint64_t invalidate() { return ++changes_; }
  /// Does nothing if they already show every change up to that one, or by default all.
  Result<> publish(uint64_t through = UINT64_MAX, bool at_once = false);
  /// Makes them follow the rest of the cluster.
  Result<> take_view(dns::MeshView view);
  /// Fails if a program of the machine's has one of them.
  Result<> hold_ports_of(const policy::Service& service);
  /// One that knows only the machine's own programs.
  [[nodiscard]] policy::PortBook port_book() const;
  /// Fails if the node or the machine uses the addresses of one of these subnets.
  [[nodiscard]] Result<> check_room_for(const Addressing& addressing) const;
  /// Once the loop has stopped. Leaves everything in place while an instance has an address.
  void close();

  [[nodiscard]] bool has_resolver() const { return resolver_.port() != 0; }
  /// Why services cannot have names, although the node's file says that they should.
  [[nodiscard]] const Result<>& names_available() const { return names_available_; }
  [[nodiscard]] const policy::RefusedPorts& refused() const { return refusals_.refused(); }
  [[nodiscard]] const MeshMembership& mesh() const { return mesh_; }
  /// For a controller.
  [[nodiscard]] std::optional<NetworkInfo> info() const;

 private:
  void watch_machine();
  void check_machine();
  void hold_ports();
  void warn_of_unguarded_ports() const;
  void publish_names();
  void start_resolver();
  Result<> apply();
  Result<> apply_rules();

  EventLoop& loop_;
  network::Network& network_;
  network::ResolverLink resolver_;
  network::RelayLink relay_;
  HostFirewallWatch host_;
  ComputeConfig config_;
  bool is_set_up_ = false;
  Strings upstreams_;
  std::set<int> uplinks_;
  std::string relay_complaint_;
  Result<> names_available_;
  network::FirewallState firewall_;
  dns::NameTable names_;
  MeshMembership mesh_;
  RefusalWatch refusals_;
  const policy::ServiceMap* services_ = nullptr;
  runtime::AddressBook* addresses_ = nullptr;
  uint64_t changes_ = 1;
  uint64_t published_ = 0;
  EventLoop::Ticket next_check_;
  bool check_is_near_ = false;
  EventLoop::Ticket joining_;
  std::string complaint_;
};

}  // namespace berth::node
