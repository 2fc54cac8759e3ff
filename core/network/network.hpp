// SPDX-License-Identifier: Apache-2.0
// core/network: the node's links, addresses, firewall and mesh, in the kernel.
#pragma once

#include <mutex>

#include "core/model/settings/node_config.hpp"
#include "core/network/address_pool.hpp"
#include "core/network/egress_filter.hpp"
#include "core/network/firewall.hpp"
#include "core/network/links.hpp"

namespace berth::network {

/// The node's routed network: a link per instance, with no bridge between them. Any thread.
class Network {
 public:
  explicit Network(const ComputeConfig& config) : subnet_(config.subnet), subnet6_(config.subnet6), mtu_(config.mtu) {}

  /// Makes the gateway and the routes, leaving live instances' links alone. Until this has succeeded,
  /// lease() fails with its error.
  Result<> set_up();
  /// Also turns forwarding on, which is safe only behind the rules. While there are none, lease() fails.
  Result<> apply(FirewallState state);
  /// It is readable when any program has changed nftables.
  [[nodiscard]] int firewall_news() const { return nftables_.fd(); }
  /// Returns whether another program has, so that it is time to take_stock().
  bool read_firewall_news();
  struct Disturbance {
    bool own_rules = false;
    bool host_firewall = false;
  };
  /// Looks at what other programs have done to the firewall and to forwarding. The next apply() mends it.
  Disturbance take_stock();
  [[nodiscard]] const Subnet& subnet() const { return subnet_; }
  [[nodiscard]] const Subnet& subnet6() const { return subnet6_; }
  /// Undoes set_up(), unless an instance still has an address. Returns whether it did.
  bool take_down_if_unused();

  [[nodiscard]] bool is_up();
  [[nodiscard]] bool in_use();
  /// Only while it is not in use. The firewall follows at the next apply().
  Result<> move_to(Subnet subnet);

  /// These are not leased, in place of any that were named before.
  void avoid(std::set<Address> addresses);
  void reserve(const std::string& id, Address address);
  /// A link with no addresses gets any free one of the node's subnet. Others must be kept for its container.
  Result<Attachment> lease(const std::string& id, Link link = {});
  [[nodiscard]] Attachment attachment_of(const LinkAddresses& addresses) const;
  /// The first that is free among `preferred`, or else any free one that is not `unwanted`.
  Result<Address> pick(const Pool& pool, const std::vector<Address>& preferred, const AddressPool::Filter& unwanted);
  [[nodiscard]] bool has_free(const Pool& pool, const std::set<Address>& unwanted);
  /// Sets an address aside for a container, until let_go().
  void keep(Address address, const std::string& container);
  void let_go(Address address, const std::string& container);
  [[nodiscard]] bool keeps_any_in(const Subnet& subnet);
  /// Before it passes to other work, which the connections of its last holder must not reach.
  void forget_connections_of(Address address);
  /// Cuts an instance's namespace off now, as others may still be in it.
  void unwire(Address address);
  /// Limits the egress of an instance that has an address, until it is released.
  Result<> restrict(const std::string& id, AllowList allowed);
  /// Takes on those of an earlier daemon's instances, all at once, so that none is ever without its own.
  Result<> restore(Restrictions restrictions);
  [[nodiscard]] Restrictions restrictions();
  /// `handler` runs after each change to them.
  void on_restricted(std::function<void()> handler) { restricted_ = std::move(handler); }
  /// The address is handed out again only once its link has gone too.
  void release(const std::string& id);

  Result<> wire(const std::string& id, int network_namespace);
  /// Gives a running instance another link, whose addresses must be kept for its container. Where those are as they
  /// were, it only moves to the other group, and needs no namespace.
  Result<> rewire(const std::string& id, const LinkAddresses& before, Link link,
                  const std::function<Result<Fd>()>& network_namespace);
  Result<TapReply> tap(const TapRequest& request);

 private:
  Result<> prepare_node();
  void note_tampering();
  Result<> install(FirewallState& state);
  Result<Address> next_free(const Pool& pool, const AddressPool::Filter& unwanted);
  void sweep_connections(Address address);
  Result<Link> link_of(const std::string& id);

  Subnet subnet_;
  Subnet subnet6_;
  int mtu_;
  std::mutex mutex_;
  AddressPool pool_;
  std::set<Address> avoided_;
  std::map<std::string, Link> links_;
  /// Those that have had a holder since connections were last swept. Before the first sweep any may have.
  std::optional<std::set<Address>> unswept_;
  Nftables nftables_;
  Firewall firewall_;
  std::optional<std::map<Subnet, ServedSubnet>> served_;  ///< Those whose gateways are in place.
  bool forwarding_checked_ = false;
  bool screens_ = false;
  std::optional<ForwardingGuard> guard_;
  std::optional<ForwardingGuard> guard6_;
  Restrictions restrictions_;
  EgressFilter egress_;
  bool egress_damaged_ = false;
  std::function<void()> restricted_;
  bool has_rules_ = false;
  bool was_tampered_with_ = false;
  Result<> guarded_;
  Fd claim_;
  Result<Netlink> node_ = fail(Status::unavailable, "no backend of this node asked for its network");
};

}  // namespace berth::network
