// SPDX-License-Identifier: Apache-2.0
#include "core/network/refusal_log.hpp"

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>

#include "core/network/firewall_state.hpp"
#include "core/network/netlink_request.hpp"

namespace berth::network {
namespace {

/// The longest IPv4 header, and the two ports.
constexpr uint32_t logged_bytes = 60 + 4;

constexpr uint16_t log_message(uint16_t type) { return NFNL_SUBSYS_ULOG << 8 | type; }

std::optional<RefusedConnection> refusal_in(std::string_view packet) {
  constexpr size_t least_header_bytes = 20;
  constexpr size_t ipv6_header_bytes = 40;
  if (packet.size() < least_header_bytes) return std::nullopt;
  const auto byte = [packet](size_t at) { return static_cast<uint8_t>(packet[at]); };
  const bool ipv6 = byte(0) >> 4 == 6;
  const size_t ports_at = ipv6 ? ipv6_header_bytes : size_t{byte(0) & 0xFU} * 4;
  if (packet.size() < ports_at + 4) return std::nullopt;
  return RefusedConnection{Address::of_bytes(ipv6 ? packet.substr(8, 16) : packet.substr(12, 4)),
                           static_cast<uint16_t>(byte(ports_at + 2) << 8 | byte(ports_at + 3)),
                           byte(ipv6 ? 6 : 9) == IPPROTO_UDP};
}

}  // namespace

Result<Netlink> open_refusal_log() {
  Netlink netfilter = BERTH_TRY(Netlink::open(NETLINK_NETFILTER));
  NetlinkRequest request(log_message(NFULNL_MSG_CONFIG), 0,
                         nfgenmsg{AF_UNSPEC, NFNETLINK_V0, htons(refusal_log_group)});
  request.put_value(NFULA_CFG_CMD, nfulnl_msg_config_cmd{NFULNL_CFG_CMD_BIND});
  request.put_value(NFULA_CFG_MODE, nfulnl_msg_config_mode{htonl(logged_bytes), NFULNL_COPY_PACKET, 0});
  request.put(NFULA_CFG_QTHRESH, htonl(1));  // Or each would wait a second for company.
  BERTH_TRY(netfilter.send(request, "listen to the firewall's log"));
  return netfilter;
}

std::vector<RefusedConnection> read_refusals(const Netlink& log) {
  std::vector<RefusedConnection> refusals;
  log.read_waiting([&refusals](const nlmsghdr& message) {
    if (message.nlmsg_type != log_message(NFULNL_MSG_PACKET)) return;
    NetlinkAttributes logged = payload_of(message);
    logged.take_head<nfgenmsg>();
    if (const auto refusal = refusal_in(logged[NFULA_PAYLOAD].bytes())) refusals.push_back(*refusal);
  });
  return refusals;
}

}  // namespace berth::network
