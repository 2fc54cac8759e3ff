// SPDX-License-Identifier: Apache-2.0
#include "core/network/links.hpp"

#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include "core/network/firewall_state.hpp"
#include "core/network/netlink.hpp"
#include "internal/failpoint.hpp"
#include "support/files.hpp"
#include "support/namespaces.hpp"
#include "support/text.hpp"

namespace berth::network {
namespace {

constexpr const char* inner_link = "eth0";
/// fe80::1, which the node has on each link that carries IPv6. A guest confirms it now and then, from its own
/// link-local address.
constexpr Address router6{1, {0xFE800000, 0, 0}, true};

Address address_of(const std::string& text) { return Address::parse(text).value_or({}); }
Address first_address(const Link& link) { return address_of(link.addresses.front().address); }
bool has_ipv6(const Link& link) { return std::ranges::any_of(link.addresses, &LinkAddress::is_ipv6); }

Mac inner_mac(const Link& link) { return link.mac.value_or(usual_mac_of(first_address(link))); }
Mac outer_mac(const Link& link) { return usual_mac_of(link.node_subnet.gateway()); }

/// An address's last link outlives its instance: for a moment, or for as long as something holds its namespace or tap.
/// `make` is tried first, so that the usual case costs nothing. An index is never used again, so the removal can hit no
/// other link, and the kernel's own removal may win without harm.
Result<> make_or_replace_link(Netlink& node, const std::string& name, const std::function<Result<>()>& make) {
  auto made = make();
  if (made || (made.error().system_code != EEXIST && made.error().system_code != EBUSY)) return made;
  if (const int old = node.index_of(name); old != 0) {
    if (auto removed = node.remove_link(old); !removed && removed.error().system_code != ENODEV) return removed;
  }
  return make();
}

Result<> route_to(Netlink& node, const Link& link, const Mac* own_mac) {
  const std::string name = link_name(first_address(link));
  // For published ports on 127.0.0.1, and the resolver at 127.0.0.11. The firewall drops all else to such an address.
  if (link.group != 0) BERTH_TRY(write_setting(cat("/proc/sys/net/ipv4/conf/", name, "/route_localnet"), "1"));
  const int index = node.index_of(name);
  BERTH_TRY(set_ipv6(name, has_ipv6(link)));
  BERTH_TRY(node.set_up(index, own_mac, link.group));
  if (has_ipv6(link)) BERTH_TRY(node.add_address({router6, 64, index}));
  for (const LinkAddress& own : link.addresses) {
    const Address address = address_of(own.address);
    BERTH_TRY(node.add_neighbour(index, address, inner_mac(link)));
    const Address gateway = own.gateway.empty() ? link.node_subnet.gateway() : address_of(own.gateway);
    BERTH_TRY(node.add_route({.destination = {address}, .link = index, .source = gateway}));
  }
  return {};
}

/// An address of a network's own subnet has its prefix, since mail servers and others read from it whom to trust.
Result<> add_inner_address(Netlink& inside, int index, const LinkAddress& own) {
  const Address address = address_of(own.address);
  const int prefix = own.of_node ? address.bits() : Subnet::parse(own.subnet).value_or({}).prefix;
  return inside.add_address({failpoint("misaddressed") ? Address{address.value | 1} : address, prefix, index});
}

Result<> route_ipv6_from(Netlink& inside, int index, const Link& link) {
  for (const LinkAddress& own : link.addresses) {
    auto added = own.is_ipv6() ? add_inner_address(inside, index, own) : Result<>();
    if (!added) return added.error().system_code == EACCES ? Result<>() : added;  // Its own sysctls turn IPv6 off.
  }
  BERTH_TRY(inside.add_neighbour(index, router6, outer_mac(link)));
  return inside.add_route({.destination = {Address::any(true), 0}, .link = index, .via = router6});
}

Result<> route_from(Netlink& inside, const Link& link) {
  const int index = inside.index_of(inner_link);
  const Address gateway = link.node_subnet.gateway();
  const Address first = first_address(link);
  // Not set_ipv6(): each namespace seen through the node's /proc/sys/net would slow every later lookup there.
  BERTH_TRY(inside.withhold_ipv6_address(index));
  BERTH_TRY(inside.set_up(index));
  BERTH_TRY(add_inner_address(inside, index, link.addresses.front()));
  BERTH_TRY(inside.add_neighbour(index, gateway, outer_mac(link)));
  BERTH_TRY(inside.add_route({.destination = {gateway}, .link = index}));
  BERTH_TRY(inside.add_route({.destination = {{}, 0}, .link = index, .via = gateway}));
  for (const LinkAddress& own : link.addresses) {
    const Address address = address_of(own.address);
    if (address.ipv6 || (address == first && own.of_node)) continue;
    BERTH_TRY(add_inner_address(inside, index, own));
    const Subnet subnet = Subnet::parse(own.subnet).value_or(link.node_subnet);
    BERTH_TRY(inside.add_route({.destination = subnet, .link = index, .via = gateway, .source = address}));
  }
  if (has_ipv6(link)) BERTH_TRY(route_ipv6_from(inside, index, link));
  if (link.group == 0) return {};
  BERTH_TRY(inside.allow_loopback_addresses(index));
  return inside.add_route(
      {.destination = {docker_resolver}, .link = index, .via = gateway, .source = first, .in_local_table = true});
}

}  // namespace

std::string link_name(Address address) { return cat(instance_link_prefix, hex(address.bytes())); }

// Asking netlink would wait behind the kernel's removal of dead namespaces; this lookup takes no lock.
bool is_wired(Address address) { return !address.ipv6 && exists("/proc/sys/net/ipv4/conf/" + link_name(address)); }

Result<> set_ipv6(const std::string& link, bool on) {
  const std::string folder = cat("/proc/sys/net/ipv6/conf/", link);
  if (on) {
    // No router on it is believed, and it gets no address but those that we give it.
    BERTH_TRY(write_setting(folder + "/accept_ra", "0").within("the node has no IPv6, or the MTU is too small for it"));
    BERTH_TRY(write_setting(folder + "/addr_gen_mode", "1"));
  }
  auto written = write_setting(folder + "/disable_ipv6", on ? "0" : "1");
  return !written && written.error().system_code == ENOENT ? Result<>() : written;
}

Result<> wire_namespace(const Link& link, int network_namespace) {
  Netlink node = BERTH_TRY(Netlink::open());
  {
    const NetworkVisit visit = BERTH_TRY(NetworkVisit::enter(network_namespace));
    Netlink inside = BERTH_TRY(Netlink::open());
    if (inside.index_of(gateway_link) != 0) return invalid("the descriptor is the node's own network namespace");
    BERTH_TRY(inside.set_up(inside.index_of("lo")));
    const std::string name = link_name(first_address(link));
    BERTH_TRY(make_or_replace_link(node, name, [&] {
      return node.add_veth(name, inner_link, inner_mac(link), network_namespace, outer_mac(link), link.mtu);
    }));
    BERTH_TRY(route_from(inside, link));
  }
  return route_to(node, link, nullptr);
}

Result<TapReply> make_tap(const Link& link) {
  Fd tap = BERTH_TRY(open_file("/dev/net/tun", O_RDWR));
  const std::string name = link_name(first_address(link));
  Netlink node = BERTH_TRY(Netlink::open());
  BERTH_TRY(make_or_replace_link(node, name, [&]() -> Result<> {
    ifreq request{};
    name.copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_flags = static_cast<short>(IFF_TAP | IFF_NO_PI | IFF_VNET_HDR | IFF_TUN_EXCL);
    if (::ioctl(tap.get(), TUNSETIFF, &request) != 0) return cannot("make the tap ", name);
    return {};
  }));
  const Mac gateway_mac = outer_mac(link);
  BERTH_TRY(node.set_mtu(node.index_of(name), link.mtu));
  BERTH_TRY(route_to(node, link, &gateway_mac));
  return TapReply{std::move(tap), format_mac_address(inner_mac(link)), format_mac_address(gateway_mac), link.mtu};
}

Result<> move_to_group(Address address, uint32_t group) {
  Netlink node = BERTH_TRY(Netlink::open());
  return node.set_up(node.index_of(link_name(address)), nullptr, group);
}

std::optional<LinkTraffic> traffic_of(Address address) {
  const std::string table = read_file("/proc/thread-self/net/dev").value_or("");
  const size_t start = table.find(link_name(address) + ':');
  if (start == std::string::npos) return std::nullopt;
  const Strings columns = words(cut(cut(std::string_view(table).substr(start), '\n').first, ':').second.value_or(""));
  const auto column = [&columns](size_t index) {
    return index < columns.size() ? parse_integer<int64_t>(columns[index]).value_or(0) : 0;
  };
  // They are the node's end's, which receives what the instance sends.
  return LinkTraffic{column(8), column(9), column(0), column(1)};
}

int uplink_mtu() {
  constexpr int ethernet_mtu = 1500;
  // Reserved for examples, so only a default route leads there: 198.51.100.1 and 2001:db8:ffff::1.
  auto mtu = path_mtu({0xC6336401});
  if (!mtu) mtu = path_mtu({1, {0x20010DB8, 0xFFFF0000, 0}, true});
  return std::min(mtu.value_or(ethernet_mtu), ethernet_mtu);
}

}  // namespace berth::network
