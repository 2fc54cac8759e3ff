// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <functional>

#include "core/model/syntax/address.hpp"

struct mnl_socket;

namespace berth::network {

using Mac = std::array<uint8_t, 6>;

class NetlinkAttributes;
class NetlinkRequest;

struct Route {
  Subnet destination;
  int link = 0;  ///< None makes the destination unreachable.
  std::optional<Address> via;
  std::optional<Address> source;
  bool in_local_table = false;  ///< Beside the route to 127.0.0.0/8, which comes before all of the main table.
};

/// Links, addresses and routes of the network namespace in which it was opened. One thread at a time.
class Netlink {
 public:
  using Request = NetlinkRequest;

  /// By default NETLINK_ROUTE.
  static Result<Netlink> open(int protocol = 0);
  Result<> send(Request& request, std::string_view action);
  /// Passes on what each reply has after a head of that size, until the last.
  using Reader = std::function<void(const NetlinkAttributes&)>;
  Result<> ask(Request& request, size_t head_bytes, const Reader& take, std::string_view action);
  [[nodiscard]] int fd() const;
  /// For NETLINK_GENERIC.
  Result<uint16_t> family_of(const std::string& name);

  /// 0 when there is no such link.
  [[nodiscard]] int index_of(const std::string& name) const;
  Result<> add_link(const std::string& name, const std::string& kind);
  /// The peer is made inside `peer_namespace`, since moving a link there takes far longer.
  Result<> add_veth(const std::string& name, const std::string& peer_name, const Mac& peer_mac, int peer_namespace,
                    const Mac& mac);
  Result<> remove_link(int link);
  Result<> set_up(int link, const Mac* mac = nullptr, uint32_t group = 0);
  /// The link will come up without a link-local address. Succeeds on a kernel without IPv6.
  Result<> withhold_ipv6_address(int link);
  /// Sets route_localnet.
  Result<> allow_loopback_addresses(int link);
  Result<> set_mtu(int link, int mtu);
  Result<> add_address(int link, Address address);
  Result<> add_neighbour(int link, Address address, const Mac& mac);
  Result<> add_route(const Route& route);
  Result<> remove_route(const Route& route);

 private:
  explicit Netlink(std::shared_ptr<mnl_socket> socket) : socket_(std::move(socket)) {}
  Result<> change_route(uint16_t type, uint16_t flags, const Route& route);

  std::shared_ptr<mnl_socket> socket_;
  uint32_t sequence_ = 0;
};

}  // namespace berth::network
