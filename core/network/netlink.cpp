// SPDX-License-Identifier: Apache-2.0
#include "core/network/netlink.hpp"

#include <arpa/inet.h>
#include <linux/genetlink.h>
#include <linux/ip.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <net/if.h>

#include "core/network/netlink_request.hpp"
#include "support/text.hpp"

namespace berth::network {
namespace {

constexpr uint16_t create = NLM_F_CREATE | NLM_F_EXCL;
constexpr uint16_t replace = NLM_F_CREATE | NLM_F_REPLACE;

constexpr size_t largest_batch_bytes = 32 << 10;

/// The outcome in a request's last reply, with the kernel's own words for it if it gave any.
Result<> outcome_of(const nlmsghdr& last, std::string_view action) {
  NetlinkAttributes reply = payload_of(last);
  errno = -(last.nlmsg_type == NLMSG_ERROR ? reply.take_head<nlmsgerr>().error : reply.take_head<int>());
  if (errno == 0) return {};
  Error error = cannot(action);
  const std::string_view reason = cut(reply[NLMSGERR_ATTR_MSG].bytes(), '\0').first;
  if ((last.nlmsg_flags & NLM_F_ACK_TLVS) != 0 && !reason.empty()) error.message += cat(" (", reason, ')');
  return error;
}

}  // namespace

Result<Netlink> Netlink::open(int protocol) {
  mnl_socket* socket = ::mnl_socket_open2(protocol, SOCK_CLOEXEC);
  if (socket == nullptr) return cannot("open a netlink socket");
  int on = 1;
  for (const int option : {NETLINK_EXT_ACK, NETLINK_CAP_ACK}) ::mnl_socket_setsockopt(socket, option, &on, sizeof on);
  return Netlink({socket, ::mnl_socket_close});
}

int Netlink::fd() const { return ::mnl_socket_get_fd(socket_.get()); }

Result<> Netlink::send(Request& request, std::string_view action, const Reader& take) {
  nlmsghdr& header = request.header();
  header.nlmsg_seq = ++sequence_;
  if (::mnl_socket_sendto(socket_.get(), &header, header.nlmsg_len) < 0) return cannot(action);
  for (alignas(nlmsghdr) std::array<char, largest_batch_bytes> batch;;) {
    int size = static_cast<int>(::mnl_socket_recvfrom(socket_.get(), batch.data(), batch.size()));
    if (size < 0) return cannot(action);
    for (const auto* reply = reinterpret_cast<nlmsghdr*>(batch.data()); ::mnl_nlmsg_ok(reply, size);
         reply = ::mnl_nlmsg_next(reply, &size)) {
      if (reply->nlmsg_seq != sequence_) continue;
      if (reply->nlmsg_type == NLMSG_ERROR || reply->nlmsg_type == NLMSG_DONE) return outcome_of(*reply, action);
      if (take) take(payload_of(*reply));
    }
  }
}

Result<> Netlink::subscribe(int group) {
  constexpr int room_bytes = 8 << 20;
  ::setsockopt(fd(), SOL_SOCKET, SO_RCVBUFFORCE, &room_bytes, sizeof room_bytes);
  if (::mnl_socket_bind(socket_.get(), 1U << (group - 1), MNL_SOCKET_AUTOPID) != 0)
    return cannot("listen to the kernel");
  return {};
}

bool Netlink::read_waiting(const std::function<void(const nlmsghdr&)>& take) const {
  bool whole = true;
  for (alignas(nlmsghdr) std::array<char, largest_batch_bytes> batch;;) {
    int size = static_cast<int>(::recv(fd(), batch.data(), batch.size(), MSG_DONTWAIT));
    if (size < 0 && errno != ENOBUFS) return whole;
    whole = whole && size >= 0;
    for (const auto* message = reinterpret_cast<nlmsghdr*>(batch.data()); ::mnl_nlmsg_ok(message, size);
         message = ::mnl_nlmsg_next(message, &size))
      take(*message);
  }
}

int Netlink::index_of(const std::string& name) {
  // SIOCGIFINDEX would try to load a module of that name whenever the link is missing.
  Request request(RTM_GETLINK, 0, ifinfomsg{});
  request.put(IFLA_IFNAME, name);
  request.put(IFLA_EXT_MASK, uint32_t{RTEXT_FILTER_SKIP_STATS});
  int index = 0;
  (void)send(request, "find a link",
             [&index](NetlinkAttributes reply) { index = reply.take_head<ifinfomsg>().ifi_index; });
  return index;
}

Result<> Netlink::add_link(const std::string& name, const std::string& kind) {
  Request request(RTM_NEWLINK, create, ifinfomsg{});
  request.put(IFLA_IFNAME, name);
  request.nest({IFLA_LINKINFO}, [&] { request.put(IFLA_INFO_KIND, kind); });
  return send(request, cat("make the link ", name));
}

Result<> Netlink::add_veth(const std::string& name, const std::string& peer_name, const Mac& peer_mac,
                           int peer_namespace, const Mac& mac, int mtu) {
  Request request(RTM_NEWLINK, create, ifinfomsg{});
  // Left to itself veth makes a queue per processor and then shrinks to one, which waits for an RCU grace period.
  const auto describe = [&request, mtu](const std::string& end_name, const Mac& end_mac) {
    request.put(IFLA_IFNAME, end_name);
    request.put_value(IFLA_ADDRESS, end_mac);
    request.put(IFLA_MTU, static_cast<uint32_t>(mtu));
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
  const auto take = [&family](NetlinkAttributes reply) {
    reply.take_head<genlmsghdr>();
    family = reply.value<uint16_t>(CTRL_ATTR_FAMILY_ID);
  };
  (void)send(request, "look up a netlink family", take);
  return family != 0 ? Result<uint16_t>(family) : fail(Status::unavailable, "the kernel has no ", name);
}

Result<> Netlink::change_address(uint16_t type, uint16_t flags, const AssignedAddress& address) {
  Request request(type, flags,
                  ifaddrmsg{address.address.family(), static_cast<uint8_t>(address.prefix), 0, RT_SCOPE_UNIVERSE,
                            static_cast<uint32_t>(address.link)});
  request.put(IFA_LOCAL, address.address);
  request.put(IFA_ADDRESS, address.address);
  const bool ipv6 = address.address.ipv6;
  const bool is_on_link = ipv6 && address.address.is_link_local();
  request.put(IFA_FLAGS, static_cast<uint32_t>((ipv6 ? IFA_F_NODAD : 0) | (is_on_link ? 0 : IFA_F_NOPREFIXROUTE)));
  return send(request, cat(type == RTM_NEWADDR ? "add" : "remove", " the address ", address.address.text()));
}

Result<> Netlink::add_address(const AssignedAddress& address) { return change_address(RTM_NEWADDR, replace, address); }
Result<> Netlink::remove_address(const AssignedAddress& address) { return change_address(RTM_DELADDR, 0, address); }

Result<std::vector<AssignedAddress>> Netlink::addresses() {
  Request request(RTM_GETADDR, NLM_F_DUMP, ifaddrmsg{});
  std::vector<AssignedAddress> found;
  BERTH_TRY(send(request, "list the machine's addresses", [&found](NetlinkAttributes reply) {
    const auto head = reply.take_head<ifaddrmsg>();
    if (head.ifa_family != AF_INET && head.ifa_family != AF_INET6) return;
    const std::string_view own = reply[reply[IFA_LOCAL].bytes().empty() ? IFA_ADDRESS : IFA_LOCAL].bytes();
    found.push_back({Address::of_bytes(own), head.ifa_prefixlen, static_cast<int>(head.ifa_index)});
  }));
  return found;
}

Result<std::vector<Route>> Netlink::routes() {
  Request request(RTM_GETROUTE, NLM_F_DUMP, rtmsg{});
  std::vector<Route> found;
  BERTH_TRY(send(request, "list the machine's routes", [&found](NetlinkAttributes reply) {
    const auto head = reply.take_head<rtmsg>();
    if (head.rtm_table != RT_TABLE_MAIN || (head.rtm_family != AF_INET && head.rtm_family != AF_INET6)) return;
    const Address base =
        head.rtm_dst_len == 0 ? Address::any(head.rtm_family == AF_INET6) : Address::of_bytes(reply[RTA_DST].bytes());
    found.push_back({{base, head.rtm_dst_len}, head.rtm_type == RTN_UNICAST ? reply.value<int>(RTA_OIF) : 0});
  }));
  return found;
}

Result<> Netlink::add_neighbour(int link, Address address, const Mac& mac) {
  Request request(RTM_NEWNEIGH, replace,
                  ndmsg{.ndm_family = address.family(), .ndm_ifindex = link, .ndm_state = NUD_PERMANENT});
  request.put(NDA_DST, address);
  request.put_value(NDA_LLADDR, mac);
  return send(request, cat("add the neighbour ", address.text()));
}

Result<> Netlink::change_route(uint16_t type, uint16_t flags, const Route& route) {
  const bool reachable = route.link != 0;
  // systemd-networkd removes every route that has no link, but for the kernel's own.
  const uint8_t protocol = type == RTM_DELROUTE ? RTPROT_UNSPEC : reachable ? RTPROT_STATIC : RTPROT_KERNEL;
  Request request(type, flags,
                  rtmsg{.rtm_family = route.destination.base.family(),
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

// Connecting a datagram socket sends nothing.
std::optional<int> path_mtu(Address destination) {
  constexpr uint16_t discard_port = 9;
  const auto probe = Endpoint{destination, discard_port}.connect(SOCK_DGRAM);
  if (!probe) return std::nullopt;
  return destination.ipv6 ? socket_option(probe->get(), IPPROTO_IPV6, IPV6_MTU)
                          : socket_option(probe->get(), IPPROTO_IP, IP_MTU);
}

}  // namespace berth::network
