// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/network/resolver_link.hpp"
#include "core/node/mesh_membership.hpp"
#include "core/node/refusal_watch.hpp"
#include "core/runtime/address_book.hpp"

namespace berth::node {

/// Keeps the firewall and the resolver in step with the services, and puts them back when they are lost. Use it on the
/// loop's thread.
class NetworkSync {
 public:
  NetworkSync(EventLoop& loop, network::Network& network, store::Store& store, const std::string& resolver_program,
              const std::string& folder, std::function<void()> refusals_changed);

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
  /// Once the loop has stopped. Leaves everything in place while an instance has an address.
  void close();

  [[nodiscard]] bool has_resolver() const { return resolver_.port() != 0; }
  /// Why services cannot have names, although the node's file says that they should.
  [[nodiscard]] const Result<>& names_available() const { return names_available_; }
  [[nodiscard]] const policy::RefusedPorts& refused() const { return refusals_.refused(); }
  [[nodiscard]] const MeshMembership& mesh() const { return mesh_; }

 private:
  void guard_firewall();
  void start_resolver();
  Result<> apply();
  void retry_after(const Error& failure);

  EventLoop& loop_;
  network::Network& network_;
  network::ResolverLink resolver_;
  ComputeConfig config_;
  Result<> names_available_;
  network::FirewallState firewall_;
  dns::NameTable names_;
  MeshMembership mesh_;
  RefusalWatch refusals_;
  const policy::ServiceMap* services_ = nullptr;
  runtime::AddressBook* addresses_ = nullptr;
  uint64_t changes_ = 1;
  uint64_t published_ = 0;
  EventLoop::Ticket repair_;
  EventLoop::Ticket joining_;
  EventLoop::Ticket retry_;
  std::string complaint_;
};

/// Whether no program of the machine's has it.
bool is_port_free(const Port& port);

}  // namespace berth::node
