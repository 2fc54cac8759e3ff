// SPDX-License-Identifier: Apache-2.0
#include "hosts/resolver/grants.hpp"

#include "core/dns/message.hpp"

namespace berth {
namespace {

Result<Fd> open_grant_socket(bool ipv6) {
  const int on = 1;
  const int level = ipv6 ? int{IPPROTO_IPV6} : int{IPPROTO_IP};
  Fd socket(::socket(Address::any(ipv6).family(), SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  // Transparent, to send from addresses that are not the node's. With a TTL of one, none that escapes goes far.
  if (!socket || ::setsockopt(socket.get(), level, ipv6 ? IPV6_TRANSPARENT : IP_TRANSPARENT, &on, sizeof on) != 0 ||
      ::setsockopt(socket.get(), level, ipv6 ? IPV6_UNICAST_HOPS : IP_TTL, &on, sizeof on) != 0 ||
      ::setsockopt(socket.get(), SOL_SOCKET, SO_MARK, &dns::grant_mark, sizeof dns::grant_mark) != 0) {
    return cannot("open a socket for egress grants");
  }
  return socket;
}

}  // namespace

Result<> Grants::open() {
  ipv4_ = BERTH_TRY(open_grant_socket(false));
  ipv6_ = open_grant_socket(true).value_or({});  // The kernel may have no IPv6.
  return {};
}

void Grants::grant(Address instance, std::string_view reply) const {
  constexpr uint16_t discard_port = 9;
  for (const Address address : dns::addresses_in(reply))
    (void)send_datagram((address.ipv6 ? ipv6_ : ipv4_).get(), {}, dns::grant_source(instance, address.ipv6),
                        {address, discard_port});
}

}  // namespace berth
