// SPDX-License-Identifier: Apache-2.0
// Addresses and subnets, of both families.
#pragma once

#include <netinet/in.h>

#include <berth/fd.hpp>

namespace berth {

struct Address {
  // In the machine's byte order.
  uint32_t value = 0;               ///< An IPv4 address, or the last 32 bits of an IPv6 one.
  std::array<uint32_t, 3> upper{};  ///< The first 96.
  bool ipv6 = false;

  static Result<Address> parse(std::string_view text);
  static Result<Address> parse_ipv4(std::string_view text);
  /// From 4 or 16 bytes, as they are on the wire.
  static Address of_bytes(std::string_view bytes);
  static constexpr Address any(bool ipv6) { return {0, {}, ipv6}; }

  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string bytes() const;
  [[nodiscard]] int bits() const { return ipv6 ? 128 : 32; }
  [[nodiscard]] uint8_t family() const { return ipv6 ? AF_INET6 : AF_INET; }
  [[nodiscard]] bool is_any() const { return *this == any(ipv6); }
  [[nodiscard]] bool is_loopback() const { return ipv6 ? *this == Address{1, {}, true} : value >> 24 == 127; }
  [[nodiscard]] bool is_link_local() const { return ipv6 ? upper[0] >> 22 == 0x3FA : value >> 16 == 0xA9FE; }
  /// With all but its first `prefix` bits cleared.
  [[nodiscard]] Address masked(int prefix) const;
  [[nodiscard]] Address plus(uint32_t offset) const { return {value + offset, upper, ipv6}; }

  bool operator==(const Address&) const = default;
  auto operator<=>(const Address& other) const {
    return std::tie(ipv6, upper, value) <=> std::tie(other.ipv6, other.upper, other.value);
  }
};

/// As system calls take and give it.
struct SocketAddress {
  sockaddr_in6 storage{};  ///< Or a sockaddr_in.
  socklen_t size = sizeof storage;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
};

struct BindOptions {
  bool in_advance = false;  ///< The machine need not have the address yet.
  bool ipv6_only = false;   ///< Otherwise [::] stands for every address of both families.
};

/// ADDRESS:PORT, or [ADDRESS]:PORT.
struct Endpoint {
  Address address;
  uint16_t port = 0;
  uint32_t link = 0;  ///< Of a link-local address, written after a '%'.

  /// The port may be left out if there is a default.
  static Result<Endpoint> parse(std::string_view text, uint16_t default_port = 0);
  /// Nothing for another family, such as a Unix socket's. An IPv4 client of an IPv6 socket gets its IPv4 address.
  static std::optional<Endpoint> of(const SocketAddress& given);
  static std::optional<Endpoint> of_socket(int socket);
  static std::optional<Endpoint> of_peer(int socket);

  [[nodiscard]] std::string text() const;
  [[nodiscard]] SocketAddress socket_address() const;
  // Each gives a socket of this type, such as SOCK_DGRAM, that does not block.
  [[nodiscard]] Result<Fd> bind(int type, BindOptions options = {}) const;
  /// A stream is usually still connecting.
  [[nodiscard]] Result<Fd> connect(int type, std::optional<Address> source = {}) const;
  auto operator<=>(const Endpoint&) const = default;
};

/// Zero if it has no such option.
int socket_option(int socket, int level, int name);

/// From that address, whatever the socket is bound to.
Result<> send_datagram(int socket, std::string_view data, Address source, const Endpoint& destination);

struct Subnet {
  Address base;
  int prefix = base.bits();

  /// Refuses an address that is not the subnet's first.
  static Result<Subnet> parse(std::string_view text);
  [[nodiscard]] std::string text() const { return cat(base.text(), '/', prefix); }
  /// At most 2^32, which is more than a node can use.
  [[nodiscard]] uint64_t size() const { return uint64_t{1} << std::min(base.bits() - prefix, 32); }
  [[nodiscard]] bool contains(Address address) const { return address.masked(prefix) == base; }
  [[nodiscard]] bool overlaps(const Subnet& other) const { return contains(other.base) || other.contains(base); }
  [[nodiscard]] Address gateway() const { return base.plus(1); }
  [[nodiscard]] Address last() const { return base.plus(static_cast<uint32_t>(size() - 1)); }
  auto operator<=>(const Subnet&) const = default;
};

/// One that containers can take their addresses from.
Result<Subnet> parse_host_subnet(std::string_view text);
// Likewise, of one family.
Result<Subnet> parse_node_subnet(std::string_view text);
Result<Subnet> parse_node_subnet6(std::string_view text);

}  // namespace berth
