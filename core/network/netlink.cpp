#include "core/network/netlink.hpp"

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <net/if.h>

namespace berth {
namespace {

constexpr uint16_t create = NLM_F_CREATE | NLM_F_EXCL;
constexpr uint16_t replace = NLM_F_CREATE | NLM_F_REPLACE;

}  // namespace

class Netlink::Request {
 public:
  template <class Head>
  Request(uint16_t type, uint16_t flags, const Head& head) {
    header_->nlmsg_type = type;
    header_->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    put_head(head);
  }
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  void put_head(const auto& head) {
    std::memcpy(::mnl_nlmsg_put_extra_header(header_, sizeof head), &head, sizeof head);
  }
  void put(uint16_t type, uint32_t number) { ::mnl_attr_put_u32(header_, type, number); }
  void put(uint16_t type, Address address) { put(type, htonl(address.value)); }
  void put(uint16_t type, const std::string& text) { ::mnl_attr_put_strz(header_, type, text.c_str()); }
  void put(uint16_t type, const Mac& mac) { ::mnl_attr_put(header_, type, mac.size(), mac.data()); }
  void nest(uint16_t type, const auto& fill) {
    nlattr* start = ::mnl_attr_nest_start(header_, type);
    fill();
    ::mnl_attr_nest_end(header_, start);
  }
  nlmsghdr& header() { return *header_; }

 private:
  alignas(nlmsghdr) std::array<char, 512> buffer_{};
  nlmsghdr* header_ = ::mnl_nlmsg_put_header(&buffer_);
};

Result<Netlink> Netlink::open() {
  mnl_socket* socket = ::mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
  if (socket == nullptr) return cannot("open a netlink socket");
  return Netlink({socket, ::mnl_socket_close});
}

Result<> Netlink::send(Request& request, std::string_view action) {
  nlmsghdr& header = request.header();
  header.nlmsg_seq = ++sequence_;
  alignas(nlmsghdr) std::array<char, 4096> reply;
  if (::mnl_socket_sendto(socket_.get(), &header, header.nlmsg_len) < 0) return cannot(action);
  const ssize_t size = ::mnl_socket_recvfrom(socket_.get(), reply.data(), reply.size());
  if (size < 0 || ::mnl_cb_run(reply.data(), size, sequence_, 0, nullptr, nullptr) < 0) return cannot(action);
  return {};
}

int Netlink::index_of(const std::string& name) const {
  // SIOCGIFINDEX would try to load a module of that name whenever the link is missing.
  Request request(RTM_GETLINK, 0, ifinfomsg{});
  request.put(IFLA_IFNAME, name);
  request.put(IFLA_EXT_MASK, uint32_t{RTEXT_FILTER_SKIP_STATS});
  request.header().nlmsg_flags = NLM_F_REQUEST;
  alignas(nlmsghdr) std::array<char, 8192> reply;
  if (::mnl_socket_sendto(socket_.get(), &request.header(), request.header().nlmsg_len) < 0 ||
      ::mnl_socket_recvfrom(socket_.get(), reply.data(), reply.size()) < 0) {
    return 0;
  }
  const auto* header = reinterpret_cast<const nlmsghdr*>(reply.data());
  return header->nlmsg_type == RTM_NEWLINK ? static_cast<ifinfomsg*>(::mnl_nlmsg_get_payload(header))->ifi_index : 0;
}

Result<> Netlink::add_link(const std::string& name, const std::string& kind) {
  Request request(RTM_NEWLINK, create, ifinfomsg{});
  request.put(IFLA_IFNAME, name);
  request.nest(IFLA_LINKINFO, [&] { request.put(IFLA_INFO_KIND, kind); });
  return send(request, cat("make the link ", name));
}

Result<> Netlink::add_veth(const std::string& name, const std::string& peer_name, const Mac& peer_mac,
                           int peer_namespace, const Mac& mac) {
  Request request(RTM_NEWLINK, create, ifinfomsg{});
  // Left to itself veth makes a queue per processor and then shrinks to one, which waits for an RCU grace period.
  const auto describe = [&request](const std::string& end_name, const Mac& end_mac) {
    request.put(IFLA_IFNAME, end_name);
    request.put(IFLA_ADDRESS, end_mac);
    request.put(IFLA_NUM_TX_QUEUES, uint32_t{1});
    request.put(IFLA_NUM_RX_QUEUES, uint32_t{1});
  };
  describe(name, mac);
  request.nest(IFLA_LINKINFO, [&] {
    request.put(IFLA_INFO_KIND, std::string("veth"));
    request.nest(IFLA_INFO_DATA, [&] {
      request.nest(VETH_INFO_PEER, [&] {
        request.put_head(ifinfomsg{});
        describe(peer_name, peer_mac);
        request.put(IFLA_NET_NS_FD, static_cast<uint32_t>(peer_namespace));
      });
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
  if (mac != nullptr) request.put(IFLA_ADDRESS, *mac);
  return send(request, "bring a link up");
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
  request.put(NDA_LLADDR, mac);
  return send(request, cat("add the neighbour ", address.text()));
}

Result<> Netlink::change_route(uint16_t type, uint16_t flags, const Route& route) {
  const bool reachable = route.link != 0;
  Request request(type, flags,
                  rtmsg{.rtm_family = AF_INET,
                        .rtm_dst_len = static_cast<uint8_t>(route.destination.prefix),
                        .rtm_table = RT_TABLE_MAIN,
                        .rtm_protocol = RTPROT_STATIC,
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

}  // namespace berth
