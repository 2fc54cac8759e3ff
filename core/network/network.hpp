#pragma once

#include <berth/services.hpp>
#include <mutex>

#include "core/network/address_pool.hpp"
#include "core/network/netlink.hpp"

namespace berth {

/// The node's routed network: a /32 link per instance, with no bridge between them. Any thread.
class Network {
 public:
  explicit Network(Subnet subnet) : subnet_(subnet), pool_(subnet) {}

  /// Makes the gateway, the firewall and the routes, leaving live instances' links alone. Until this has succeeded,
  /// lease() fails with its error.
  Result<> set_up();
  /// Undoes set_up(), unless an instance still has an address.
  void take_down_if_unused();

  void reserve(const std::string& id, Address address);
  Result<Attachment> lease(const std::string& id);
  /// The address is handed out again only once its link has gone too.
  void release(const std::string& id);

  /// Joins a network namespace to the node by a veth pair, which goes when the namespace does.
  Result<> wire(const std::string& id, int network_namespace);
  Result<TapReply> tap(const std::string& id);

 private:
  Result<> prepare_node();
  Result<Address> address_of(const std::string& id);
  Result<> route_to(Netlink& node, Address address, const Mac* own_mac) const;
  Result<> route_from(Netlink& inside, Address address) const;

  const Subnet subnet_;
  std::mutex mutex_;
  AddressPool pool_;
  Fd claim_;
  Result<Netlink> node_ = fail(Status::unavailable, "no backend of this node asked for its network");
};

}  // namespace berth
