// SPDX-License-Identifier: Apache-2.0
#include "core/network/connections.hpp"

// The library carries an old copy of this header, which must not be the one that is seen.
#include <linux/netfilter/nfnetlink.h>

#include <libnetfilter_conntrack/libnetfilter_conntrack.h>
#include <libnetfilter_conntrack/libnetfilter_conntrack_tcp.h>

namespace berth::network {
namespace {

using Conntrack = std::unique_ptr<nfct_handle, decltype(&::nfct_close)>;

Result<Conntrack> open_conntrack() {
  Conntrack handle(::nfct_open(CONNTRACK, 0), ::nfct_close);
  if (!handle) return cannot("open the table of connections");
  return handle;
}

Result<> for_each_connection(std::function<void(const nf_conntrack*)> examine) {
  const Conntrack lister = BERTH_TRY(open_conntrack());
  const auto callback = [](nf_conntrack_msg_type, nf_conntrack* entry, void* context) -> int {
    (*static_cast<decltype(examine)*>(context))(entry);
    return NFCT_CB_CONTINUE;
  };
  ::nfct_callback_register(lister.get(), NFCT_T_ALL, callback, &examine);
  const uint32_t family = AF_INET;
  if (::nfct_query(lister.get(), NFCT_Q_DUMP, &family) != 0) return cannot("read the table of connections");
  return {};
}

Address address_in(const nf_conntrack* entry, nf_conntrack_attr attribute) {
  return {ntohl(::nfct_get_attr_u32(entry, attribute))};
}

bool is_open_at_server(const nf_conntrack* entry) {
  switch (::nfct_get_attr_u8(entry, ATTR_TCP_STATE)) {
    case TCP_CONNTRACK_SYN_SENT:
    case TCP_CONNTRACK_SYN_RECV:
    case TCP_CONNTRACK_ESTABLISHED: return true;
    // A client that has finished sending may still be waiting for its answer.
    case TCP_CONNTRACK_FIN_WAIT:
    case TCP_CONNTRACK_CLOSE_WAIT:
      return (::nfct_get_attr_u8(entry, ATTR_TCP_FLAGS_ORIG) & IP_CT_TCP_FLAG_CLOSE_INIT) != 0;
    default: return false;
  }
}

}  // namespace

Result<std::set<Address>> addresses_with_open_connections(const std::set<Address>& addresses) {
  std::set<Address> busy;
  BERTH_TRY(for_each_connection([&](const nf_conntrack* entry) {
    const Address server = address_in(entry, ATTR_REPL_IPV4_SRC);
    if (::nfct_get_attr_u8(entry, ATTR_ORIG_L4PROTO) == IPPROTO_TCP && addresses.contains(server) &&
        is_open_at_server(entry)) {
      busy.insert(server);
    }
  }));
  return busy;
}

Result<> forget_flows(const std::function<bool(const Flow&)>& stale) {
  const Conntrack remover = BERTH_TRY(open_conntrack());
  return for_each_connection([&](const nf_conntrack* entry) {
    const uint8_t protocol = ::nfct_get_attr_u8(entry, ATTR_ORIG_L4PROTO);
    if (protocol != IPPROTO_UDP && protocol != IPPROTO_ICMP) return;
    const Flow flow{protocol == IPPROTO_UDP,
                    address_in(entry, ATTR_ORIG_IPV4_SRC),
                    {address_in(entry, ATTR_ORIG_IPV4_DST), ntohs(::nfct_get_attr_u16(entry, ATTR_ORIG_PORT_DST))},
                    {address_in(entry, ATTR_REPL_IPV4_SRC), ntohs(::nfct_get_attr_u16(entry, ATTR_REPL_PORT_SRC))},
                    ::nfct_get_attr_u32(entry, ATTR_MARK)};
    if (stale(flow)) ::nfct_query(remover.get(), NFCT_Q_DESTROY, entry);
  });
}

}  // namespace berth::network
