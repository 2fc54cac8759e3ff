// SPDX-License-Identifier: Apache-2.0
#include "core/network/refusal_log.hpp"

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>

#include <span>

#include "core/network/firewall.hpp"
#include "core/network/netlink_request.hpp"

namespace berth::network {
namespace {

/// The longest IPv4 header, and the two ports.
constexpr uint32_t logged_bytes = 60 + 4;

constexpr uint16_t log_message(uint16_t type) { return NFNL_SUBSYS_ULOG << 8 | type; }

std::optional<RefusedConnection> refusal_in(std::span<const uint8_t> packet) {
  constexpr size_t least_header_bytes = 20;
  constexpr size_t protocol_at = 9;
  constexpr size_t source_at = 12;
  const size_t ports_at = packet.empty() ? 0 : size_t{packet[0] & 0xFU} * 4;
  if (ports_at < least_header_bytes || packet.size() < ports_at + 4) return std::nullopt;
  const auto word = [packet](size_t at) { return static_cast<uint16_t>(packet[at] << 8 | packet[at + 1]); };
  return RefusedConnection{
      {uint32_t{word(source_at)} << 16 | word(source_at + 2)}, word(ports_at + 2), packet[protocol_at] == IPPROTO_UDP};
}

int take_logged_packet(const nlattr* attribute, void* refusals) {
  if (::mnl_attr_get_type(attribute) != NFULA_PAYLOAD) return MNL_CB_OK;
  const auto* packet = static_cast<const uint8_t*>(::mnl_attr_get_payload(attribute));
  if (const auto refusal = refusal_in({packet, ::mnl_attr_get_payload_len(attribute)}))
    static_cast<std::vector<RefusedConnection>*>(refusals)->push_back(*refusal);
  return MNL_CB_OK;
}

int take_log_message(const nlmsghdr* message, void* refusals) {
  if (message->nlmsg_type != log_message(NFULNL_MSG_PACKET)) return MNL_CB_OK;
  return ::mnl_attr_parse(message, sizeof(nfgenmsg), take_logged_packet, refusals);
}

}  // namespace

Result<Fd> open_refusal_log() {
  Netlink netfilter = BERTH_TRY(Netlink::open(NETLINK_NETFILTER));
  NetlinkRequest request(log_message(NFULNL_MSG_CONFIG), 0,
                         nfgenmsg{AF_UNSPEC, NFNETLINK_V0, htons(refusal_log_group)});
  request.put_value(NFULA_CFG_CMD, nfulnl_msg_config_cmd{NFULNL_CFG_CMD_BIND});
  request.put_value(NFULA_CFG_MODE, nfulnl_msg_config_mode{htonl(logged_bytes), NFULNL_COPY_PACKET, 0});
  request.put(NFULA_CFG_QTHRESH, htonl(1));  // Or each would wait a second for company.
  BERTH_TRY(netfilter.send(request, "listen to the firewall's log"));
  Fd socket(::fcntl(netfilter.fd(), F_DUPFD_CLOEXEC, 0));
  if (!socket) return cannot("listen to the firewall's log");
  return socket;
}

std::vector<RefusedConnection> read_refusals(int socket) {
  std::vector<RefusedConnection> refusals;
  alignas(nlmsghdr) std::array<char, 8192> buffer;
  for (ssize_t size = 0;
       (size = ::recv(socket, buffer.data(), buffer.size(), MSG_DONTWAIT)) > 0 || (size < 0 && errno == ENOBUFS);) {
    if (size > 0) ::mnl_cb_run(buffer.data(), size, 0, 0, take_log_message, &refusals);
  }
  return refusals;
}

}  // namespace berth::network
