// SPDX-License-Identifier: Apache-2.0
#include "core/network/netlink.hpp"

#include <arpa/inet.h>
#include <linux/genetlink.h>
#include <linux/ip.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <net/if.h>

#include "core/network/netlink_request.hpp"

namespace berth::network {
namespace {

constexpr uint16_t create = NLM_F_CREATE | NLM_F_EXCL;
constexpr uint16_t replace = NLM_F_CREATE | NLM_F_REPLACE;

/// Asks for no acknowledgement. Null unless a reply of that type comes.
const nlmsghdr* query(mnl_socket* socket, nlmsghdr& request, uint16_t reply_type, std::array<char, 8192>& buffer) {
  request.nlmsg_flags = NLM_F_REQUEST;
  const auto* reply = reinterpret_cast<const nlmsghdr*>(buffer.data());
  const bool answered = ::mnl_socket_sendto(socket, &request, request.nlmsg_len) >= 0 &&
                        ::mnl_socket_recvfrom(socket, buffer.data(), buffer.size()) > 0;
  return answered && reply->nlmsg_type == reply_type ? reply : nullptr;
}

}  // namespace

Result<Netlink> Netlink::open(int protocol) {
  mnl_socket* socket = ::mnl_socket_open2(protocol, SOCK_CLOEXEC);
  if (socket == nullptr) return cannot("open a netlink socket");
  return Netlink({socket, ::mnl_socket_close});
}

int Netlink::fd() const { return ::mnl_socket_get_fd(socket_.get()); }

Result<> Netlink::send(Request& request, std::string_view action) {
  nlmsghdr& header = request.header();
  header.nlmsg_seq = ++sequence_;
  alignas(nlmsghdr) std::array<char, 4096> reply;
  if (::mnl_socket_sendto(socket_.get(), &header, header.nlmsg_len) < 0) return cannot(action);
  const ssize_t size = ::mnl_socket_recvfrom(socket_.get(), reply.data(), reply.size());
  if (size < 0 || ::mnl_cb_run(reply.data(), size, sequence_, 0, nullptr, nullptr) < 0) return cannot(action);
  return {};
}

Result<> Netlink::ask(Request& request, size_t head_bytes, const Reader& take, std::string_view action) {
  constexpr size_t largest_batch_bytes = 32 << 10;
  nlmsghdr& header = request.header();
  header.nlmsg_seq = ++sequence_;
  if (::mnl_socket_sendto(socket_.get(), &header, header.nlmsg_len) < 0) return cannot(action);
  auto read = [&](const nlmsghdr* reply) {
    const std::string_view payload(static_cast<char*>(::mnl_nlmsg_get_payload(reply)),
                                   ::mnl_nlmsg_get_payload_len(reply));
    take(NetlinkAttributes(payload.substr(std::min(head_bytes, payload.size()))));
    return MNL_CB_OK;
  };
  const auto pass_on = [](const nlmsghdr* reply, void* reader) {
    return (*static_cast<decltype(read)*>(reader))(reply);
  };
  for (std::vector<char> batch(largest_batch_bytes);;) {
    const ssize_t size = ::mnl_socket_recvfrom(socket_.get(), batch.data(), batch.size());
    const int outcome = size < 0 ? MNL_CB_ERROR : ::mnl_cb_run(batch.data(), size, sequence_, 0, pass_on, &read);
    if (outcome == MNL_CB_ERROR) return cannot(action);
    if (outcome == MNL_CB_STOP) return {};
  }
}

int Netlink::index_of(const std::string& name) const {
  // SIOCGIFINDEX would try to load a module of that name whenever the link is missing.
  Request request(RTM_GETLINK, 0, ifinfomsg{});
  request.put(IFLA_IFNAME, name);
  request.put(IFLA_EXT_MASK, uint32_t{RTEXT_FILTER_SKIP_STATS});
  alignas(nlmsghdr) std::array<char, 8192> buffer;
  const nlmsghdr* reply = query(socket_.get(), request.header(), RTM_NEWLINK, buffer);
  return reply != nullptr ? static_cast<ifinfomsg*>(::mnl_nlmsg_get_payload(reply))->ifi_index : 0;
}

Result<> Netlink::add_link(const std::string& name, const std::string& kind) {
  Request request(RTM_NEWLINK, create, ifinfomsg{});
  request.put(IFLA_IFNAME, name);
  request.nest({IFLA_LINKINFO}, [&] { request.put(IFLA_INFO_KIND, kind); });
  return send(request, cat("make the link ", name));
}

Result<> Netlink::add_veth(const std::string& name, const std::string& peer_name, const Mac& peer_mac,
                           int peer_namespace, const Mac& mac) {
  Request request(RTM_NEWLINK, create, ifinfomsg{});
  // Left to itself veth makes a queue per processor and then shrinks to one, which waits for an RCU grace period.
  const auto describe = [&request](const std::string& end_name, const Mac& end_mac) {
    request.put(IFLA_IFNAME, end_name);
    request.put_value(IFLA_ADDRESS, end_mac);
    request.put(IFLA_NUM_TX_QUEUES, uint32_t{1});
    request.put(IFLA_NUM_RX_QUEUES, uint32_t{1});
  };
  describe(name, mac);
  request.nest({IFLA_LINKINFO}, [&] {
    request.put(IFLA_INFO_KIND, std::string("veth"));
    request.nest({IFLA_INFO_DATA, VETH_INFO_PEER}, [&] {
      request.put_head(ifinfomsg{});
      describe(peer_name, peer_mac);
      request.put(IFLA_NET_NS_FD, static_cast<uint32_t>(peer_namespace));
    });
  });
  return send(request, cat("make the link ", name));
}

Result<> Netlink::remove_link(int link) {
  Request request(RTM_DELLINK, 0, ifinfomsg{.ifi_index = link});
  return send(request, "remove a link");
}

Result<> Netlink::set_up(int link, const Mac* mac, uint32_t group) {
  Request request(RTM_SETLINK, 0, ifinfomsg{.ifi_index = link, .ifi_flags = IFF_UP, .ifi_change = IFF_UP});
  if (group != 0) request.put(IFLA_GROUP, group);
  if (mac != nullptr) request.put_value(IFLA_ADDRESS, *mac);
  return send(request, "bring a link up");
}

Result<> Netlink::withhold_ipv6_address(int link) {
  Request request(RTM_SETLINK, 0, ifinfomsg{.ifi_index = link});
  request.nest({IFLA_AF_SPEC, AF_INET6},
               [&] { request.put_value(IFLA_INET6_ADDR_GEN_MODE, uint8_t{IN6_ADDR_GEN_MODE_NONE}); });
  auto sent = send(request, "keep IPv6 off a link");
  return !sent && sent.error().system_code == EAFNOSUPPORT ? Result<>() : sent;
}

Result<> Netlink::allow_loopback_addresses(int link) {
  Request request(RTM_SETLINK, 0, ifinfomsg{.ifi_index = link});
  request.nest({IFLA_AF_SPEC, AF_INET, IFLA_INET_CONF}, [&] { request.put(IPV4_DEVCONF_ROUTE_LOCALNET, uint32_t{1}); });
  return send(request, "let a link carry loopback addresses");
}

Result<> Netlink::set_mtu(int link, int mtu) {
  Request request(RTM_SETLINK, 0, ifinfomsg{.ifi_index = link});
  request.put(IFLA_MTU, static_cast<uint32_t>(mtu));
  return send(request, "set a link's MTU");
}

Result<uint16_t> Netlink::family_of(const std::string& name) {
  Request request(GENL_ID_CTRL, 0, genlmsghdr{.cmd = CTRL_CMD_GETFAMILY, .version = 1});
  request.put(CTRL_ATTR_FAMILY_NAME, name);
  uint16_t family = 0;
  const auto take = [&family](const NetlinkAttributes& reply) { family = reply.value<uint16_t>(CTRL_ATTR_FAMILY_ID); };
  (void)ask(request, sizeof(genlmsghdr), take, "look up a netlink family");
  return family != 0 ? Result<uint16_t>(family) : fail(Status::unavailable, "the kernel has no ", name);
}

Result<> Netlink::add_address(int link, Address address) {
  Request request(RTM_NEWADDR, replace, ifaddrmsg{AF_INET, 32, 0, RT_SCOPE_UNIVERSE, static_cast<uint32_t>(link)});
  request.put(IFA_LOCAL, address);
  request.put(IFA_ADDRESS, address);
  return send(request, cat("add the address ", address.text()));
}

Result<> Netlink::add_neighbour(int link, Address address, const Mac& mac) {
  Request request(RTM_NEWNEIGH, replace, ndmsg{.ndm_family = AF_INET, .ndm_ifindex = link, .ndm_state = NUD_PERMANENT});
  request.put(NDA_DST, address);
  request.put_value(NDA_LLADDR, mac);
  return send(request, cat("add the neighbour ", address.text()));
}

Result<> Netlink::change_route(uint16_t type, uint16_t flags, const Route& route) {
  const bool reachable = route.link != 0;
  // systemd-networkd removes every route that has no link, but for the kernel's own.
  const uint8_t protocol = type == RTM_DELROUTE ? RTPROT_UNSPEC : reachable ? RTPROT_STATIC : RTPROT_KERNEL;
  Request request(type, flags,
                  rtmsg{.rtm_family = AF_INET,
                        .rtm_dst_len = static_cast<uint8_t>(route.destination.prefix),
                        .rtm_table = static_cast<uint8_t>(route.in_local_table ? RT_TABLE_LOCAL : RT_TABLE_MAIN),
                        .rtm_protocol = protocol,
                        .rtm_scope = static_cast<uint8_t>(reachable && !route.via ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE),
                        .rtm_type = static_cast<uint8_t>(reachable ? RTN_UNICAST : RTN_UNREACHABLE)});
  request.put(RTA_DST, route.destination.base);
  // A high metric, so that it never replaces or hides a real route to the same subnet.
  request.put(reachable ? RTA_OIF : RTA_PRIORITY, reachable ? static_cast<uint32_t>(route.link) : 0xBE00);
  if (route.via) request.put(RTA_GATEWAY, *route.via);
  if (route.source) request.put(RTA_PREFSRC, *route.source);
  return send(request, cat("change the route to ", route.destination.text()));
}

Result<> Netlink::add_route(const Route& route) { return change_route(RTM_NEWROUTE, replace, route); }
Result<> Netlink::remove_route(const Route& route) { return change_route(RTM_DELROUTE, 0, route); }

}  // namespace berth::network
