// SPDX-License-Identifier: Apache-2.0
#include "core/model/syntax/address.hpp"

#include <arpa/inet.h>
#include <net/if.h>

#include <bit>

#include "support/text.hpp"

namespace berth {
namespace {

using Words = std::array<uint32_t, 4>;

void set_option(const Fd& socket, int level, int name, bool on) {
  const int value = on ? 1 : 0;
  ::setsockopt(socket.get(), level, name, &value, sizeof value);
}

Words wire_words(const Address& address) {
  if (!address.ipv6) return {htonl(address.value)};
  return {htonl(address.upper[0]), htonl(address.upper[1]), htonl(address.upper[2]), htonl(address.value)};
}

Address from_wire(const Words& words, bool ipv6) {
  if (!ipv6) return {ntohl(words[0])};
  return {ntohl(words[3]), {ntohl(words[0]), ntohl(words[1]), ntohl(words[2])}, true};
}

}  // namespace

Result<Address> Address::parse(std::string_view text) {
  Words words{};
  const bool ipv6 = contains(text, ':');
  if (contains(text, '\0') || ::inet_pton(any(ipv6).family(), std::string(text).c_str(), words.data()) != 1)
    return invalid(quote(text), " is not an IP address");
  return from_wire(words, ipv6);
}

Result<Address> Address::parse_ipv4(std::string_view text) {
  auto address = parse(text);
  return address && !address->ipv6 ? address : invalid(quote(text), " is not an IPv4 address");
}

Address Address::of_bytes(std::string_view bytes) {
  Words words{};
  bytes.copy(reinterpret_cast<char*>(words.data()), sizeof words);
  return from_wire(words, bytes.size() == sizeof words);
}

std::string Address::bytes() const {
  const Words words = wire_words(*this);
  return {reinterpret_cast<const char*>(words.data()), static_cast<size_t>(bits() / 8)};
}

std::string Address::text() const {
  if (!ipv6) return cat(value >> 24, '.', value >> 16 & 255, '.', value >> 8 & 255, '.', value & 255);
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  return ::inet_ntop(AF_INET6, wire_words(*this).data(), buffer.data(), buffer.size());
}

Address Address::masked(int prefix) const {
  Words words = wire_words(*this);
  for (uint32_t& word : words) {
    word &= htonl(static_cast<uint32_t>(~uint64_t{0} << (32 - std::clamp(prefix, 0, 32))));
    prefix -= 32;
  }
  return from_wire(words, ipv6);
}

Result<Endpoint> Endpoint::parse(std::string_view text, uint16_t default_port) {
  auto [host, port_text] = cut(text, ':');
  if (const size_t end = text.find(']'); text.starts_with('[') && end != std::string_view::npos) {
    const auto [between, rest] = cut(text.substr(end + 1), ':');
    host = between.empty() && contains(text.substr(0, end), ':') ? text.substr(1, end - 1) : "";
    port_text = rest;
  } else if (port_text && contains(*port_text, ':')) {
    host = text;
    port_text.reset();
  }
  const auto [address_text, link_name] = cut(host, '%');
  const auto address = Address::parse(address_text);
  const uint16_t port = port_text ? parse_integer<uint16_t>(*port_text).value_or(0) : default_port;
  if (!address || port == 0 || (link_name && !address->ipv6))
    return invalid(quote(text), " is not an IP address and port, like 192.0.2.1:53 or [2001:db8::1]:53");
  if (!link_name) return Endpoint{*address, port};
  const uint32_t link = parse_integer<uint32_t>(*link_name).value_or(::if_nametoindex(std::string(*link_name).c_str()));
  if (link == 0) return invalid("this machine has no link ", quote(*link_name));
  return Endpoint{*address, port, link};
}

std::optional<Endpoint> Endpoint::of(const SocketAddress& given) {
  if (given.storage.sin6_family == AF_INET) {
    sockaddr_in place{};
    std::memcpy(&place, &given.storage, sizeof place);
    return Endpoint{{ntohl(place.sin_addr.s_addr)}, ntohs(place.sin_port)};
  }
  if (given.storage.sin6_family != AF_INET6) return std::nullopt;
  const Address address = from_wire(std::bit_cast<Words>(given.storage.sin6_addr), true);
  const bool mapped = address.upper == std::array<uint32_t, 3>{0, 0, 0xFFFF};
  return Endpoint{mapped ? Address{address.value} : address, ntohs(given.storage.sin6_port),
                  given.storage.sin6_scope_id};
}

std::optional<Endpoint> Endpoint::of_socket(int socket) {
  SocketAddress place;
  return ::getsockname(socket, place.get(), &place.size) == 0 ? of(place) : std::nullopt;
}

std::optional<Endpoint> Endpoint::of_peer(int socket) {
  SocketAddress place;
  return ::getpeername(socket, place.get(), &place.size) == 0 ? of(place) : std::nullopt;
}

std::string Endpoint::text() const {
  if (!address.ipv6) return cat(address.text(), ':', port);
  return cat('[', address.text(), link != 0 ? cat('%', link) : "", "]:", port);
}

SocketAddress Endpoint::socket_address() const {
  if (address.ipv6) return {{AF_INET6, htons(port), 0, std::bit_cast<in6_addr>(wire_words(address)), link}};
  const sockaddr_in place{AF_INET, htons(port), {htonl(address.value)}, {}};
  SocketAddress given{.size = sizeof place};
  std::memcpy(&given.storage, &place, sizeof place);
  return given;
}

Result<Fd> Endpoint::bind(int type, BindOptions options) const {
  Fd socket(::socket(address.family(), type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) return cannot("listen on ", text());
  // So that closed connections do not hold the port. For datagrams it would mean sharing it.
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, type == SOCK_STREAM);
  set_option(socket, IPPROTO_IP, IP_FREEBIND, options.in_advance);
  if (address.ipv6) set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, options.ipv6_only);
  const SocketAddress place = socket_address();
  if (::bind(socket.get(), place.get(), place.size) != 0) return cannot("listen on ", text());
  return socket;
}

Result<Fd> Endpoint::connect(int type, std::optional<Address> source) const {
  Fd socket(::socket(address.family(), type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (socket && source) {
    set_option(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, true);
    const SocketAddress near = Endpoint{*source}.socket_address();
    if (::bind(socket.get(), near.get(), near.size) != 0) return cannot("connect from ", source->text());
  }
  const SocketAddress far = socket_address();
  if (!socket || (::connect(socket.get(), far.get(), far.size) != 0 && errno != EINPROGRESS))
    return cannot("connect to ", text());
  return socket;
}

int socket_option(int socket, int level, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  ::getsockopt(socket, level, name, &value, &size);
  return value;
}

Result<> send_datagram(int socket, std::string_view data, Address source, const Endpoint& destination) {
  SocketAddress to = destination.socket_address();
  const in_pktinfo from{.ipi_spec_dst = {htonl(source.value)}};
  const in6_pktinfo from6{std::bit_cast<in6_addr>(wire_words(source)), destination.link};
  const size_t size = source.ipv6 ? sizeof from6 : sizeof from;
  const cmsghdr head = source.ipv6 ? cmsghdr{CMSG_LEN(size), IPPROTO_IPV6, IPV6_PKTINFO}
                                   : cmsghdr{CMSG_LEN(size), IPPROTO_IP, IP_PKTINFO};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof from6)> control{};
  std::memcpy(control.data(), &head, sizeof head);
  std::memcpy(control.data() + CMSG_LEN(0), source.ipv6 ? static_cast<const void*>(&from6) : &from, size);
  iovec content{const_cast<char*>(data.data()), data.size()};
  const msghdr message{.msg_name = to.get(),
                       .msg_namelen = to.size,
                       .msg_iov = &content,
                       .msg_iovlen = 1,
                       .msg_control = control.data(),
                       .msg_controllen = CMSG_SPACE(size)};
  return ::sendmsg(socket, &message, 0) >= 0 ? Result<>() : cannot("send to ", destination.text());
}

Result<Subnet> Subnet::parse(std::string_view text) {
  const auto [address_text, prefix_text] = cut(text, '/');
  const auto address = Address::parse(address_text);
  const auto prefix = parse_integer<uint8_t>(prefix_text.value_or(""));
  if (!address || !prefix || *prefix > address->bits())
    return invalid(quote(text), " is not a subnet like 10.77.0.0/20 or fd00:77::/64");
  const Subnet subnet{address->masked(*prefix), *prefix};
  if (subnet.base != *address) return invalid(quote(text), " has host bits set (did you mean ", subnet.text(), "?)");
  return subnet;
}

Result<Subnet> parse_host_subnet(std::string_view text) {
  const Subnet subnet = BERTH_TRY(Subnet::parse(text));
  const Address& base = subnet.base;
  if (subnet.prefix < 8 || subnet.prefix > base.bits() - 2)
    return invalid("the prefix must be between /8 and /", base.bits() - 2);
  const uint32_t first = (base.ipv6 ? base.upper[0] : base.value) >> 24;
  if (first == 0 || base.is_loopback() || (base.ipv6 ? base.is_link_local() || first == 255 : first >= 224))
    return invalid(subnet.text(), " is not for ordinary hosts");
  return subnet;
}

Result<Subnet> parse_node_subnet(std::string_view text) {
  return contains(text, ':') ? invalid(quote(text), " is not an IPv4 subnet like 10.77.0.0/20")
                             : parse_host_subnet(text);
}

Result<Subnet> parse_node_subnet6(std::string_view text) {
  return contains(text, ':') ? parse_host_subnet(text)
                             : invalid(quote(text), " is not an IPv6 subnet like fd00:77::/64");
}

}  // namespace berth
