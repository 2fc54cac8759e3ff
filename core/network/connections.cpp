// SPDX-License-Identifier: Apache-2.0
#include "core/network/connections.hpp"

#include <linux/netfilter/nf_conntrack_tcp.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>

#include "core/network/netlink_request.hpp"

namespace berth::network {
namespace {

constexpr uint16_t conntrack_message(uint16_t type) { return NFNL_SUBSYS_CTNETLINK << 8 | type; }

Result<> for_each_connection(const Netlink::Reader& examine) {
  Netlink netfilter = BERTH_TRY(Netlink::open(NETLINK_NETFILTER));
  NetlinkRequest request(conntrack_message(IPCTNL_MSG_CT_GET), NLM_F_DUMP, nfgenmsg{AF_UNSPEC, NFNETLINK_V0, 0});
  return netfilter.send(request, "read the table of connections", [&examine](NetlinkAttributes entry) {
    entry.take_head<nfgenmsg>();
    examine(entry);
  });
}

/// One direction of a connection.
struct Tuple {
  explicit Tuple(const NetlinkAttributes& tuple)
      : protocol(tuple[CTA_TUPLE_PROTO].value<uint8_t>(CTA_PROTO_NUM)),
        source(end_of(tuple, CTA_IP_V4_SRC, CTA_IP_V6_SRC, CTA_PROTO_SRC_PORT)),
        destination(end_of(tuple, CTA_IP_V4_DST, CTA_IP_V6_DST, CTA_PROTO_DST_PORT)) {}

  static Endpoint end_of(const NetlinkAttributes& tuple, uint16_t ipv4, uint16_t ipv6, uint16_t port) {
    const NetlinkAttributes addresses = tuple[CTA_TUPLE_IP];
    return {Address::of_bytes(addresses[addresses[ipv4].bytes().empty() ? ipv6 : ipv4].bytes()),
            ntohs(tuple[CTA_TUPLE_PROTO].value<uint16_t>(port))};
  }

  uint8_t protocol;
  Endpoint source;
  Endpoint destination;
};

bool is_open_at_server(const NetlinkAttributes& tcp) {
  switch (tcp.value<uint8_t>(CTA_PROTOINFO_TCP_STATE)) {
    case TCP_CONNTRACK_SYN_SENT:
    case TCP_CONNTRACK_SYN_RECV:
    case TCP_CONNTRACK_ESTABLISHED: return true;
    // A client that has finished sending may still be waiting for its answer.
    case TCP_CONNTRACK_FIN_WAIT:
    case TCP_CONNTRACK_CLOSE_WAIT:
      return (tcp.value<nf_ct_tcp_flags>(CTA_PROTOINFO_TCP_FLAGS_ORIGINAL).flags & IP_CT_TCP_FLAG_CLOSE_INIT) != 0;
    default: return false;
  }
}

}  // namespace

Result<std::set<Address>> addresses_with_open_connections(const std::set<Address>& addresses) {
  std::set<Address> busy;
  BERTH_TRY(for_each_connection([&](const NetlinkAttributes& entry) {
    const Address server = Tuple(entry[CTA_TUPLE_REPLY]).source.address;
    if (addresses.contains(server) && is_open_at_server(entry[CTA_PROTOINFO][CTA_PROTOINFO_TCP])) busy.insert(server);
  }));
  return busy;
}

Result<> forget_flows(const std::function<bool(const Flow&)>& stale) {
  Netlink remover = BERTH_TRY(Netlink::open(NETLINK_NETFILTER));
  return for_each_connection([&](const NetlinkAttributes& entry) {
    const Tuple original(entry[CTA_TUPLE_ORIG]);
    const Flow flow{original.protocol, original.source.address, original.destination,
                    Tuple(entry[CTA_TUPLE_REPLY]).source, ntohl(entry.value<uint32_t>(CTA_MARK))};
    if (!stale(flow)) return;
    NetlinkRequest request(conntrack_message(IPCTNL_MSG_CT_DELETE), 0, nfgenmsg{flow.source.family(), NFNETLINK_V0, 0});
    request.put_bytes(CTA_TUPLE_ORIG | NLA_F_NESTED, entry[CTA_TUPLE_ORIG].bytes());
    if (const auto zone = entry[CTA_ZONE].bytes(); !zone.empty()) request.put_bytes(CTA_ZONE, zone);
    (void)remover.send(request, "forget a flow");  // It may have expired meanwhile.
  });
}

}  // namespace berth::network
