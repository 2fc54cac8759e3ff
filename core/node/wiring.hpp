#pragma once

#include "core/dns/mesh_view.hpp"
#include "core/model/facts.hpp"
#include "core/model/node_config.hpp"
#include "core/network/mesh_link.hpp"
#include "core/network/network.hpp"
#include "core/network/refusal_log.hpp"
#include "core/network/resolver_link.hpp"
#include "core/store/store.hpp"

namespace berth {

/// Keeps the firewall, the resolver and the mesh in step with the services, and puts them back when they are lost.
/// Use it on the loop's thread.
class Wiring {
 public:
  Wiring(EventLoop& loop, Network& network, Store& store, const std::string& resolver_program,
         const std::string& folder);

  /// A part that cannot be set up is logged, and the work that needs it is then refused. Fails on damaged records.
  Result<> set_up(const NodeConfig& config, const std::string& node_id, const std::vector<InstanceRecord>& instances);
  Result<> publish(FirewallState firewall, NameTable names);
  /// Once the loop has stopped. Leaves everything in place while an instance has an address.
  void close();

  [[nodiscard]] bool has_resolver() const { return resolver_.port() != 0; }
  /// Why services cannot have names, although the node's file says that they should.
  [[nodiscard]] const Result<>& names_available() const { return names_available_; }
  /// By a service's address, the port of the node that it was last refused, within ten minutes, for want of host
  /// access.
  [[nodiscard]] const std::map<std::string, uint16_t>& refused_by_node() const { return refused_; }
  /// `handler` runs when an address joins or leaves those.
  void on_refusals_changed(std::function<void()> handler) { refusals_changed_ = std::move(handler); }

  // Its part in a cluster, in wiring_mesh.cpp.
  [[nodiscard]] std::optional<NetworkFacts> facts() const;
  /// The last that a controller gave.
  [[nodiscard]] const MeshView& view() const { return view_; }
  /// Moves to its subnet if it can, and brings the mesh to its peers. publish() must follow.
  Result<> take_view(MeshView view);

 private:
  void guard_firewall();
  void listen_for_refusals();
  void note(const RefusedConnection& refusal);
  void start_resolver();
  Result<> recall_mesh(const NodeConfig& config, const std::string& node_id);
  Result<> apply_mesh();

  EventLoop& loop_;
  Network& network_;
  Store& store_;
  ResolverLink resolver_;
  ComputeConfig config_;
  Result<> names_available_;
  FirewallState firewall_;
  NameTable names_;
  EventLoop::Ticket repair_;
  bool hears_refusals_ = false;
  std::map<std::string, uint16_t> refused_;
  std::map<std::string, EventLoop::Ticket> refusal_expiries_;
  std::function<void()> refusals_changed_;
  MeshView view_;
  NetworkFacts facts_;
  std::optional<MeshLink> mesh_;  ///< If the node listens for controllers.
  EventLoop::Ticket mesh_check_;
};

}  // namespace berth
