// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <functional>

#include "core/model/addressing.hpp"

struct mnl_socket;
struct nlmsghdr;

namespace berth::network {

class NetlinkAttributes;
class NetlinkRequest;

struct Route {
  Subnet destination;
  int link = 0;  ///< None makes the destination unreachable.
  std::optional<Address> via;
  std::optional<Address> source;
  bool in_local_table = false;  ///< Beside the route to 127.0.0.0/8, which comes before all of the main table.
};

/// An address that a link has, with the length of its prefix.
struct AssignedAddress {
  Address address;
  int prefix = address.bits();
  int link = 0;
  bool operator==(const AssignedAddress&) const = default;
};

/// Links, addresses and routes of the network namespace in which it was opened. One thread at a time.
class Netlink {
 public:
  using Request = NetlinkRequest;

  /// By default NETLINK_ROUTE.
  static Result<Netlink> open(int protocol = 0);
  /// Passes each reply's payload on, until the last.
  using Reader = std::function<void(NetlinkAttributes)>;
  Result<> send(Request& request, std::string_view action, const Reader& take = {});
  /// From now on the socket hears that multicast group.
  Result<> subscribe(int group);
  /// Passes on the messages that are waiting, without blocking. Returns false if the kernel had to drop some.
  bool read_waiting(const std::function<void(const nlmsghdr&)>& take) const;
  [[nodiscard]] int fd() const;
  /// For NETLINK_GENERIC.
  Result<uint16_t> family_of(const std::string& name);

  /// 0 when there is no such link.
  [[nodiscard]] int index_of(const std::string& name);
  Result<> add_link(const std::string& name, const std::string& kind);
  /// The peer is made inside `peer_namespace`, since moving a link there takes far longer.
  Result<> add_veth(const std::string& name, const std::string& peer_name, const Mac& peer_mac, int peer_namespace,
                    const Mac& mac, int mtu);
  Result<> remove_link(int link);
  Result<> set_up(int link, const Mac* mac = nullptr, uint32_t group = 0);
  /// The link will come up without a link-local address. Succeeds on a kernel without IPv6.
  Result<> withhold_ipv6_address(int link);
  /// Sets route_localnet.
  Result<> allow_loopback_addresses(int link);
  Result<> set_mtu(int link, int mtu);
  /// It is usable at once, and brings no route to its subnet unless it is a link-local IPv6 one.
  Result<> add_address(const AssignedAddress& address);
  Result<> remove_address(const AssignedAddress& address);
  Result<std::vector<AssignedAddress>> addresses();
  /// Those of the main table, each with its destination and link.
  Result<std::vector<Route>> routes();
  Result<> add_neighbour(int link, Address address, const Mac& mac);
  Result<> add_route(const Route& route);
  Result<> remove_route(const Route& route);

 private:
  explicit Netlink(std::shared_ptr<mnl_socket> socket) : socket_(std::move(socket)) {}
  Result<> change_address(uint16_t type, uint16_t flags, const AssignedAddress& address);
  Result<> change_route(uint16_t type, uint16_t flags, const Route& route);

  std::shared_ptr<mnl_socket> socket_;
  uint32_t sequence_ = 0;
};

/// The MTU of the route by which the machine would reach that address, if it has one.
std::optional<int> path_mtu(Address destination);

}  // namespace berth::network
