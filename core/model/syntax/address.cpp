// SPDX-License-Identifier: Apache-2.0
#include "core/model/syntax/address.hpp"

#include <arpa/inet.h>

#include "support/text.hpp"

namespace berth {

Result<Address> Address::parse(std::string_view text) {
  in_addr parsed{};
  if (!consists_of(text, "0123456789.") || ::inet_pton(AF_INET, std::string(text).c_str(), &parsed) != 1)
    return invalid(quote(text), " is not an IPv4 address");
  return Address{ntohl(parsed.s_addr)};
}

std::string Address::text() const {
  return cat(value >> 24, '.', value >> 16 & 255, '.', value >> 8 & 255, '.', value & 255);
}

Result<Endpoint> Endpoint::parse(std::string_view text, uint16_t default_port) {
  const auto [address_text, port_text] = cut(text, ':');
  const auto address = Address::parse(address_text);
  const uint16_t port = port_text ? parse_integer<uint16_t>(*port_text).value_or(0) : default_port;
  if (!address || port == 0) return invalid(quote(text), " is not an IPv4 address and port, like 192.0.2.1:53");
  return Endpoint{*address, port};
}

Result<Fd> Endpoint::bind(int type, bool in_advance) const {
  Fd socket(::socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  // So that closed connections do not hold the port. For datagrams it would mean sharing it.
  const int reuse = type == SOCK_STREAM ? 1 : 0;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
  const int freely = in_advance ? 1 : 0;
  ::setsockopt(socket.get(), IPPROTO_IP, IP_FREEBIND, &freely, sizeof freely);
  const sockaddr_in place = socket_address();
  if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place) != 0)
    return cannot("listen on ", text());
  return socket;
}

Result<Subnet> Subnet::parse(std::string_view text) {
  const auto [address_text, prefix_text] = cut(text, '/');
  const auto address = Address::parse(address_text);
  const auto prefix = parse_integer<uint8_t>(prefix_text.value_or(""));
  if (!address || !prefix || *prefix > 32) return invalid(quote(text), " is not an IPv4 subnet like 10.77.0.0/20");
  Subnet subnet{*address, *prefix};
  subnet.base.value -= static_cast<uint32_t>(address->value % subnet.size());
  if (subnet.base != *address) return invalid(quote(text), " has host bits set (did you mean ", subnet.text(), "?)");
  return subnet;
}

Result<Subnet> parse_node_subnet(std::string_view text) {
  const Subnet subnet = BERTH_TRY(Subnet::parse(text));
  if (subnet.prefix < 8 || subnet.prefix > 30) return invalid("the prefix must be between /8 and /30");
  const uint32_t first = subnet.base.value >> 24;
  if (first == 0 || first == 127 || first >= 224) return invalid(subnet.text(), " is not for ordinary hosts");
  return subnet;
}

}  // namespace berth
