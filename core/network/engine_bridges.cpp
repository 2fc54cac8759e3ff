// SPDX-License-Identifier: Apache-2.0
#include "core/network/engine_bridges.hpp"

#include <fnmatch.h>
#include <linux/rtnetlink.h>

#include <span>

#include "core/network/netlink_request.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::network {
namespace {

/// It asks for one route and not for the table, which on a router is huge.
int link_of_route_to(Netlink& node, Address address) {
  NetlinkRequest request(RTM_GETROUTE, 0,
                         rtmsg{.rtm_family = address.family(), .rtm_dst_len = static_cast<uint8_t>(address.bits())});
  request.put(RTA_DST, address);
  int link = 0;
  (void)node.send(request, "find a route", [&link](NetlinkAttributes reply) {
    reply.take_head<rtmsg>();
    link = reply.value<int>(RTA_OIF);
  });
  return link;
}

/// Every engine names its containers' ports veth..., and libvirt its guests' vnet....
bool has_port_to_a_lan(Netlink& node, int bridge) {
  NetlinkRequest request(RTM_GETLINK, NLM_F_DUMP, ifinfomsg{});
  request.put(IFLA_MASTER, static_cast<uint32_t>(bridge));
  request.put(IFLA_EXT_MASK, uint32_t{RTEXT_FILTER_SKIP_STATS});
  bool found = false;
  (void)node.send(request, "list a bridge's ports", [&found](NetlinkAttributes reply) {
    reply.take_head<ifinfomsg>();
    const std::string_view name = reply[IFLA_IFNAME].bytes();
    found = found || !(name.starts_with("veth") || name.starts_with("vnet"));
  });
  return found;
}

bool is_named_like(const std::string& link, std::span<const char* const> patterns) {
  return std::ranges::any_of(patterns, [&link](const char* it) { return ::fnmatch(it, link.c_str(), 0) == 0; });
}

/// Whether an engine makes such names itself, as docker0, virbr1, cni-podman0, or br- and 12 hexadecimal digits.
bool is_generated_bridge_name(const std::string& link) {
  if (is_named_like(link, std::array{"br-????????????"})) return consists_of(link.substr(3), "0123456789abcdef");
  return is_named_like(link, std::array{"docker[0-9]*", "podman[0-9]*", "cni-podman[0-9]*", "virbr[0-9]*"});
}

}  // namespace

std::set<int> uplinks_named_like_engine_bridges() {
  Strings names = list_folder("/proc/sys/net/ipv4/conf").value_or({});
  std::erase_if(names, [](const std::string& name) { return !is_named_like(name, engine_bridge_patterns); });
  if (names.empty()) return {};
  auto node = Netlink::open();
  if (!node) return {};
  // Reserved for examples, so only a default route leads there: 203.0.113.1 and 2001:db8:ffff::1.
  const std::array by_default{link_of_route_to(*node, {0xCB007101}),
                              link_of_route_to(*node, {1, {0x20010DB8, 0xFFFF0000, 0}, true})};
  std::set<int> uplinks;
  for (const std::string& name : names) {
    const int link = node->index_of(name);
    if (link != 0 &&
        (contains(by_default, link) || (!is_generated_bridge_name(name) && has_port_to_a_lan(*node, link))))
      uplinks.insert(link);
  }
  return uplinks;
}

}  // namespace berth::network
