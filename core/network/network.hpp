// SPDX-License-Identifier: Apache-2.0
// core/network: the node's links, addresses, firewall and mesh, in the kernel.
#pragma once

#include <berth/services.hpp>
#include <mutex>

#include "core/network/address_pool.hpp"
#include "core/network/egress_filter.hpp"
#include "core/network/firewall.hpp"
#include "core/network/netlink.hpp"

namespace berth::network {

/// The node's routed network: a /32 link per instance, with no bridge between them. Any thread.
class Network {
 public:
  explicit Network(Subnet subnet) : subnet_(subnet), pool_(subnet), firewall_(subnet) {}

  /// Makes the gateway and the routes, leaving live instances' links alone. Until this has succeeded,
  /// lease() fails with its error.
  Result<> set_up();
  /// The first call that succeeds also turns forwarding on, which is safe only behind the rules. While every call so
  /// far has failed, so does lease().
  Result<> apply(const FirewallState& state);
  /// If it fails, so does lease(), until an apply() succeeds.
  Result<bool> repair_firewall();
  [[nodiscard]] const Subnet& subnet() const { return subnet_; }
  /// Undoes set_up(), unless an instance still has an address. Returns whether it did.
  bool take_down_if_unused();

  [[nodiscard]] bool is_up();
  [[nodiscard]] bool in_use();
  /// Only while it is not in use. The firewall follows at the next apply().
  Result<> move_to(Subnet subnet);

  /// These are not leased, in place of any that were named before.
  void avoid(std::set<Address> addresses);
  void reserve(const std::string& id, Address address);
  /// `group` is what the firewall knows the instance's link by. It gets the address that is `kept` for its container,
  /// or with none any that is free.
  Result<Attachment> lease(const std::string& id, uint32_t group = 0, std::optional<Address> kept = {});
  /// Sets an address aside for a container, until let_go(): the first that is free among `preferred`, or else any free
  /// one that is not `unwanted`.
  Result<Address> keep_one(const std::vector<Address>& preferred, const AddressPool::Filter& unwanted);
  void keep(Address address);
  void let_go(Address address);
  /// Cuts an instance's namespace off now, as others may still be in it.
  void unwire(Address address);
  /// Whether it has a link, whoever's that is.
  static bool is_wired(Address address);
  /// Limits the egress of an instance that has an address, until it is released.
  Result<> restrict(const std::string& id, AllowList allowed);
  /// Takes on those of an earlier daemon's instances, all at once, so that none is ever without its own.
  Result<> restore(Restrictions restrictions);
  [[nodiscard]] Restrictions restrictions();
  /// `handler` runs after each change to them.
  void on_restricted(std::function<void()> handler) { restricted_ = std::move(handler); }
  /// The address is handed out again only once its link has gone too.
  void release(const std::string& id);

  /// Joins a network namespace to the node by a veth pair, which goes when the namespace does. Like tap(), it
  /// replaces a link that an earlier instance left at that address.
  Result<> wire(const std::string& id, int network_namespace);
  Result<TapReply> tap(const std::string& id);

 private:
  Result<> prepare_node();
  Result<> raise_gateway(Netlink& node) const;
  void lower_gateway();
  [[nodiscard]] bool is_barred(Address address) const;
  Result<Address> address_of(const std::string& id);
  uint32_t group_of(const std::string& id);
  Result<> route_to(Netlink& node, const std::string& id, const Mac* own_mac);
  Result<> route_from(Netlink& inside, Address address, bool is_service) const;

  Subnet subnet_;
  std::mutex mutex_;
  AddressPool pool_;
  std::set<Address> avoided_;
  std::map<std::string, uint32_t> groups_;
  Firewall firewall_;
  Restrictions restrictions_;
  EgressFilter egress_;
  std::function<void()> restricted_;
  bool forwarding_ = false;
  Result<> guarded_;
  Fd claim_;
  Result<Netlink> node_ = fail(Status::unavailable, "no backend of this node asked for its network");
};

}  // namespace berth::network
