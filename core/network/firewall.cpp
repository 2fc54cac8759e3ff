#include "core/network/firewall.hpp"

// The library carries an old copy of this header, which must not be the one that is seen.
#include <linux/netfilter/nfnetlink.h>

#include <libnetfilter_conntrack/libnetfilter_conntrack.h>

#include <functional>
#include <memory>

#include "core/network/nftables.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

constexpr const char* list_table = "list table inet berth";

/// The handle of our rule in the chain that Docker leaves to others. Empty if the chain lacks it.
Result<std::string> find_exemption() {
  for (const std::string& line : split(BERTH_TRY(run_nftables({"list chain ip filter DOCKER-USER"}, true)), '\n')) {
    if (line.find(R"(comment "berth")") != std::string::npos) return words(line).back();
  }
  return "";
}

/// Docker sets the forward policy of its own table to drop, which beats an accept in ours. The rule uses only what
/// iptables can read back.
Result<> claim_exemption() {
  if (const auto handle = find_exemption(); !handle || !handle->empty()) return {};
  BERTH_TRY(run_nftables({cat("insert rule ip filter DOCKER-USER meta mark & ", judged_mark, " == ", judged_mark,
                              R"( counter accept comment "berth")")}));
  return {};
}

/// A UDP flow has no end, so it would keep its old destination for as long as its client went on sending.
void forget_stale_flows(const std::vector<Forward>& forwards) {
  using Handle = std::unique_ptr<nfct_handle, decltype(&::nfct_close)>;
  const Handle lister(::nfct_open(CONNTRACK, 0), ::nfct_close);
  const Handle remover(::nfct_open(CONNTRACK, 0), ::nfct_close);
  if (!lister || !remover) return;
  std::function<void(nf_conntrack*)> examine = [&](nf_conntrack* flow) {
    if (::nfct_get_attr_u8(flow, ATTR_ORIG_L4PROTO) != IPPROTO_UDP) return;
    const std::string asked = Address{ntohl(::nfct_get_attr_u32(flow, ATTR_ORIG_IPV4_DST))}.text();
    const std::string answering = Address{ntohl(::nfct_get_attr_u32(flow, ATTR_REPL_IPV4_SRC))}.text();
    for (const Forward& forward : forwards) {
      const bool ours = ntohs(::nfct_get_attr_u16(flow, ATTR_ORIG_PORT_DST)) == forward.port.published &&
                        (forward.port.host_ip.empty() || forward.port.host_ip == asked);
      const bool current = contains(forward.addresses, answering) &&
                           ntohs(::nfct_get_attr_u16(flow, ATTR_REPL_PORT_SRC)) == forward.port.target;
      if (ours && !current) ::nfct_query(remover.get(), NFCT_Q_DESTROY, flow);
    }
  };
  const auto visit = [](nf_conntrack_msg_type, nf_conntrack* flow, void* context) -> int {
    (*static_cast<decltype(examine)*>(context))(flow);
    return NFCT_CB_CONTINUE;
  };
  ::nfct_callback_register(lister.get(), NFCT_T_ALL, visit, &examine);
  const uint32_t family = AF_INET;
  ::nfct_query(lister.get(), NFCT_Q_DUMP, &family);
}

/// The UDP ports whose forwarding differs. One that has gone has no addresses.
std::vector<Forward> moved_udp_ports(const std::vector<Forward>& before, const std::vector<Forward>& after) {
  std::vector<Forward> moved;
  for (const Forward& now : after) {
    if (now.port.protocol == Protocol::udp && !contains(before, now)) moved.push_back(now);
  }
  for (const Forward& old : before) {
    const bool stays =
        std::any_of(after.begin(), after.end(), [&old](const Forward& now) { return now.port == old.port; });
    if (old.port.protocol == Protocol::udp && !stays) moved.push_back({old.port, {}});
  }
  return moved;
}

}  // namespace

Result<> Firewall::install(const FirewallState& state) {
  listing_ = BERTH_TRY(run_nftables({firewall_rules(subnet_, state), list_table}));
  const auto moved = moved_udp_ports(state_ ? state_->forwards : std::vector<Forward>(), state.forwards);
  if (!moved.empty()) forget_stale_flows(moved);
  return std::exchange(state_, state) ? Result<>() : claim_exemption();
}

Result<> Firewall::apply(const FirewallState& state) { return state_ == state ? Result<>() : install(state); }

Result<bool> Firewall::repair() {
  if (state_) BERTH_TRY(claim_exemption());
  if (!state_ || run_nftables({list_table}).value_or("") == listing_) return false;
  BERTH_TRY(install(*std::exchange(state_, std::nullopt)));
  return true;
}

Result<Fd> Firewall::watch() {
  Fd socket(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_NETFILTER));
  const sockaddr_nl address{.nl_family = AF_NETLINK, .nl_groups = 1U << (NFNLGRP_NFTABLES - 1)};
  if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return cannot("watch nftables");
  return socket;
}

void Firewall::remove() {
  (void)run_nftables({"delete table inet berth"});
  const std::string handle = find_exemption().value_or("");
  if (!handle.empty()) (void)run_nftables({"delete rule ip filter DOCKER-USER handle " + handle});
}

}  // namespace berth
