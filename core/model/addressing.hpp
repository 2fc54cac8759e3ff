// SPDX-License-Identifier: Apache-2.0
// The addresses that a network gives its containers, where it does not leave that to the node.
#pragma once

#include <berth/start.hpp>

#include "core/model/syntax/address.hpp"
#include "internal/fields.hpp"

namespace berth {

/// An entry of Compose's `ipam.config`.
struct NetworkSubnet {
  std::string subnet;
  std::string gateway;   ///< The node's address in it. Default: the first.
  std::string ip_range;  ///< The part from which berth chooses. Default: all.
  Strings reserved;

  bool operator==(const NetworkSubnet&) const = default;
  void fields(auto& field) {
    field.required("subnet", subnet);
    BERTH_FIELDS(field.optional, gateway, ip_range, reserved);
  }
};

struct Addressing {
  std::vector<NetworkSubnet> subnets;  ///< A family that has none here uses the node's.
  bool ipv6 = false;
  int mtu = 0;

  [[nodiscard]] bool empty() const { return *this == Addressing{}; }
  bool operator==(const Addressing&) const = default;
  void fields(auto& field) { BERTH_FIELDS(field.optional, subnets, ipv6, mtu); }
};

/// The least that IPv4 hosts must take, and that IPv6 allows.
inline constexpr int least_mtu = 576;
inline constexpr int least_ipv6_mtu = 1280;
inline constexpr int greatest_mtu = 65535;

/// A subnet, as addresses are taken from it.
struct Pool {
  Subnet subnet;
  Address gateway = subnet.gateway();
  Subnet range = subnet;
  std::vector<Address> reserved;

  static Result<Pool> of(const NetworkSubnet& given);
  /// Whether a container may have it.
  [[nodiscard]] bool allows(Address address) const;
};

Result<> validate(const Addressing& addressing);

/// Those of the subnets that are in use: the IPv6 ones count only with `ipv6`. It must be valid.
std::vector<Pool> pools_of(const Addressing& addressing);

using Mac = std::array<uint8_t, 6>;
/// One that a link can have.
Result<Mac> parse_mac_address(std::string_view text);
std::string format_mac_address(const Mac& mac);
/// Locally administered, and derived from the IPv4 address, so that neither end of a link ever needs ARP.
Mac usual_mac_of(Address address);

/// One of a container's addresses. They are all on its one link.
struct LinkAddress {
  std::string address;
  std::string subnet;    ///< Empty for the node's IPv4 subnet.
  std::string gateway;   ///< Likewise.
  Strings networks;      ///< Those on which it is known by this address.
  bool of_node = false;  ///< The subnet is the node's, and not a network's.

  [[nodiscard]] bool is_ipv6() const { return address.find(':') != std::string::npos; }
  void fields(auto& field) {
    field.required("address", address);
    BERTH_FIELDS(field.optional, subnet, gateway, networks, of_node);
  }
};
/// The first is IPv4, and is the one that ports lead to and `ps` shows.
using LinkAddresses = std::vector<LinkAddress>;

/// A record keeps no list while its only address is one of the node's subnet.
inline LinkAddresses spelt_out(const std::string& first, const LinkAddresses& listed) {
  return !listed.empty() || first.empty() ? listed : LinkAddresses{{.address = first, .of_node = true}};
}

}  // namespace berth
