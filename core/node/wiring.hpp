#pragma once

#include "core/model/node_config.hpp"
#include "core/network/network.hpp"
#include "core/network/resolver_link.hpp"

namespace berth {

/// Keeps the firewall and the resolver in step with the services, and puts them back when they are lost.
/// Use it on the loop's thread.
class Wiring {
 public:
  Wiring(EventLoop& loop, Network& network, const std::string& resolver_program, const std::string& folder);

  /// A part that cannot be set up is logged, and the work that needs it is then refused.
  void set_up(const ComputeConfig& config, const std::vector<InstanceRecord>& instances);
  Result<> publish(FirewallState firewall, NameTable names);
  /// Once the loop has stopped. Leaves everything in place while an instance has an address.
  void close();

  [[nodiscard]] bool has_resolver() const { return resolver_.port() != 0; }
  /// Why services cannot have names, although the node's file says that they should.
  [[nodiscard]] const Result<>& names_available() const { return names_available_; }

 private:
  void guard_firewall();

  EventLoop& loop_;
  Network& network_;
  ResolverLink resolver_;
  std::optional<Endpoint> upstream_;
  Result<> names_available_;
  FirewallState firewall_;
  NameTable names_;
  EventLoop::Ticket repair_;
};

}  // namespace berth
