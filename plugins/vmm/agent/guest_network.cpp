// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/agent/guest_network.hpp"

#include <arpa/inet.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <net/route.h>
#include <sys/ioctl.h>

#include <linux/ipv6.h>

#include <bit>

#include "support/files.hpp"
#include "support/namespaces.hpp"
#include "support/text.hpp"

namespace berth::vmm {
namespace {

sockaddr address_of(std::string_view text) {
  sockaddr_in address{.sin_family = AF_INET};
  ::inet_pton(AF_INET, std::string(text).c_str(), &address.sin_addr);
  return std::bit_cast<sockaddr>(address);
}

sockaddr mask_of(int prefix) {
  return std::bit_cast<sockaddr>(
      sockaddr_in{AF_INET, 0, {htonl(static_cast<uint32_t>(~uint64_t{0} << (32 - prefix)))}});
}

in6_addr ipv6_address_of(const std::string& text) {
  in6_addr address{};
  ::inet_pton(AF_INET6, text.c_str(), &address);
  return address;
}

Result<> configure(int family, unsigned long request, const auto& argument) {
  const Fd socket(::socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return ::ioctl(socket.get(), request, &argument) == 0 ? Result<>() : cannot("set up the guest's network");
}

/// `label` is eth0, or an alias of it.
Result<> add_address(const std::string& label, const std::string& address) {
  ifreq request{{}, {address_of(address)}};
  label.copy(request.ifr_name, IFNAMSIZ - 1);
  BERTH_TRY(configure(AF_INET, SIOCSIFADDR, request));
  request.ifr_netmask = mask_of(32);
  return configure(AF_INET, SIOCSIFNETMASK, request);
}

/// Its source is the address that has that label.
Result<> add_route(std::string label, std::string_view subnet, const std::string& gateway) {
  const auto [base, prefix] = cut(subnet, '/');
  return configure(AF_INET, SIOCADDRT,
                   rtentry{.rt_dst = address_of(base),
                           .rt_gateway = address_of(gateway),
                           .rt_genmask = mask_of(parse_integer<int>(prefix.value_or("")).value_or(32)),
                           .rt_flags = static_cast<uint16_t>(RTF_UP | (gateway.empty() ? 0 : RTF_GATEWAY)),
                           .rt_dev = label.data()});
}

Result<> add_further_addresses(const Attachment& network) {
  const int link = static_cast<int>(::if_nametoindex("eth0"));
  int aliases = 0;
  bool has_ipv6 = false;
  for (const FurtherAddress& own : network.more_addresses) {
    if (contains(own.address, ':')) {
      BERTH_TRY(configure(AF_INET6, SIOCSIFADDR, in6_ifreq{ipv6_address_of(own.address), 128, link}));
      has_ipv6 = true;
      continue;
    }
    const std::string label = cat("eth0:", ++aliases);
    BERTH_TRY(add_address(label, own.address));
    BERTH_TRY(add_route(label, own.subnet, network.gateway));
  }
  if (!has_ipv6) return {};
  return configure(AF_INET6, SIOCADDRT,
                   in6_rtmsg{.rtmsg_gateway = ipv6_address_of("fe80::1"),
                             .rtmsg_metric = 1,
                             .rtmsg_flags = RTF_UP | RTF_GATEWAY,
                             .rtmsg_ifindex = link});
}

}  // namespace

Result<> configure_network(const GuestOrder& order) {
  BERTH_TRY(prepare_network_namespace());
  if (!order.start.network) return {};
  const Attachment& network = *order.start.network;
  const bool has_ipv6 =
      std::ranges::any_of(network.more_addresses, [](const auto& it) { return contains(it.address, ':'); });
  // Nobody else is on the link, so an address need not be tried out first.
  (void)write_setting(cat("/proc/sys/net/ipv6/conf/eth0/", has_ipv6 ? "accept_dad" : "disable_ipv6"),
                      has_ipv6 ? "0" : "1");
  BERTH_TRY(add_address("eth0", network.address));
  if (order.mtu != 0) BERTH_TRY(configure(AF_INET, SIOCSIFMTU, ifreq{{"eth0"}, {.ifru_mtu = order.mtu}}));
  BERTH_TRY(configure(AF_INET, SIOCSIFFLAGS, ifreq{{"eth0"}, {.ifru_flags = IFF_UP}}));
  BERTH_TRY(add_route("eth0", network.gateway, ""));
  arpreq neighbour{address_of(network.gateway), {ARPHRD_ETHER}, ATF_PERM | ATF_COM, {}, "eth0"};
  parse_mac(order.gateway_mac).copy(neighbour.arp_ha.sa_data, sizeof neighbour.arp_ha.sa_data);
  BERTH_TRY(configure(AF_INET, SIOCSARP, neighbour));
  BERTH_TRY(add_route("eth0", "0.0.0.0/0", network.gateway));
  // Programs expect Docker's resolver at this address, which the node answers for.
  BERTH_TRY(write_setting("/proc/sys/net/ipv4/conf/eth0/route_localnet", "1"));
  BERTH_TRY(add_route("eth0", "127.0.0.11", network.gateway));
  return add_further_addresses(network);
}

}  // namespace berth::vmm
