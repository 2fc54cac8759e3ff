// SPDX-License-Identifier: Apache-2.0
// IPv4 addresses and subnets.
#pragma once

#include <netinet/in.h>

#include <berth/fd.hpp>

namespace berth {

struct Address {
  uint32_t value = 0;  ///< In the machine's byte order.

  static Result<Address> parse(std::string_view text);
  [[nodiscard]] std::string text() const;
  auto operator<=>(const Address&) const = default;
};

/// ADDRESS:PORT.
struct Endpoint {
  Address address;
  uint16_t port = 0;

  /// The port may be left out if there is a default.
  static Result<Endpoint> parse(std::string_view text, uint16_t default_port = 0);
  [[nodiscard]] std::string text() const { return cat(address.text(), ':', port); }
  [[nodiscard]] sockaddr_in socket_address() const { return {AF_INET, htons(port), {htonl(address.value)}, {}}; }
  /// A socket of this type, such as SOCK_DGRAM, bound here. It does not block. With `in_advance`, the machine need
  /// not have the address yet.
  [[nodiscard]] Result<Fd> bind(int type, bool in_advance = false) const;
  bool operator==(const Endpoint&) const = default;
};

struct Subnet {
  Address base;
  int prefix = 32;

  /// Refuses an address that is not the subnet's first.
  static Result<Subnet> parse(std::string_view text);
  [[nodiscard]] std::string text() const { return cat(base.text(), '/', prefix); }
  [[nodiscard]] uint64_t size() const { return uint64_t{1} << (32 - prefix); }
  [[nodiscard]] bool contains(Address address) const { return address.value - base.value < size(); }
  [[nodiscard]] bool overlaps(const Subnet& other) const { return contains(other.base) || other.contains(base); }
  [[nodiscard]] Address gateway() const { return {base.value + 1}; }
  auto operator<=>(const Subnet&) const = default;
};

/// One that a node can take its instances' addresses from.
Result<Subnet> parse_node_subnet(std::string_view text);

}  // namespace berth
