// SPDX-License-Identifier: Apache-2.0
#include "core/network/firewall.hpp"

#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>

#include "core/base/log.hpp"
#include "core/network/connections.hpp"
#include "core/network/nftables.hpp"
#include "support/text.hpp"

namespace berth::network {
namespace {

constexpr const char* list_table = "list table inet berth";

/// The handle of our rule in the chain that Docker leaves to others. Empty if the chain lacks it.
Result<std::string> find_exemption() {
  for (const std::string& line : split(BERTH_TRY(run_nftables("list chain ip filter DOCKER-USER", true)), '\n')) {
    if (line.find(R"(comment "berth")") != std::string::npos) return words(line).back();
  }
  return "";
}

/// Docker sets the forward policy of its own table to drop, which beats an accept in ours. The rule uses only what
/// iptables can read back.
Result<> claim_exemption() {
  if (const auto handle = find_exemption(); !handle || !handle->empty()) return {};
  BERTH_TRY(run_nftables(cat("insert rule ip filter DOCKER-USER meta mark & ", judged_mark, " == ", judged_mark,
                             R"( counter accept comment "berth")")));
  return {};
}

/// The UDP ports whose forwarding differs. One that has gone has no addresses.
std::vector<Forward> moved_udp_ports(const std::vector<Forward>& before, const std::vector<Forward>& after) {
  std::vector<Forward> moved;
  for (const Forward& now : after) {
    if (now.port.protocol == Protocol::udp && !contains(before, now)) moved.push_back(now);
  }
  for (const Forward& old : before) {
    const bool stays = std::ranges::count(after, old.port, &Forward::port) > 0;
    if (old.port.protocol == Protocol::udp && !stays) moved.push_back({old.port, {}});
  }
  return moved;
}

/// By the address that is redirected.
using RedirectTargets = std::map<std::string, const Strings*>;

RedirectTargets targets_of(const std::vector<Redirect>& redirects) {
  RedirectTargets destinations;
  for (const Redirect& redirect : redirects) {
    for (const std::string& address : redirect.from) destinations.emplace(address, &redirect.to);
  }
  return destinations;
}

/// One more destination for an address leaves its flows where they are.
bool moves_flows(const RedirectTargets& before, const RedirectTargets& after) {
  return !std::ranges::equal(before, after, [](const auto& old, const auto& now) {
    const auto stays = [&now](const std::string& address) { return contains(*now.second, address); };
    return old.first == now.first && std::ranges::all_of(*old.second, stays);
  });
}

bool has_left_its_port(const Flow& flow, const Forward& forward) {
  const Port& port = forward.port;
  const bool ours = flow.udp && flow.original.port == port.published &&
                    (port.host_ip.empty() || port.host_ip == flow.original.address.text());
  if (!ours) return false;
  const std::string address = flow.translated.address.text();
  return !contains(forward.addresses, address) || flow.translated.port != forward.target_at(address);
}

/// For a flow from one of this node's instances.
bool is_misdirected(const Flow& flow, const RedirectTargets& destinations) {
  const auto found = destinations.find(flow.original.address.text());
  if (found != destinations.end()) return !contains(*found->second, flow.translated.address.text());
  return (flow.mark & redirected_mark) != 0 && flow.original.address != flow.translated.address;
}

/// Without `before`, flows may be left from any rules.
Result<> move_flows(const Subnet& subnet, const std::optional<FirewallState>& before, const FirewallState& after) {
  const auto ports = moved_udp_ports(before ? before->forwards : std::vector<Forward>(), after.forwards);
  const RedirectTargets destinations = targets_of(after.redirects);
  if (before && ports.empty() && before->resolver_port == after.resolver_port &&
      !moves_flows(targets_of(before->redirects), destinations)) {
    return {};
  }
  return forget_flows([&](const Flow& flow) {
    if (std::ranges::any_of(ports, [&flow](const Forward& it) { return has_left_its_port(flow, it); })) return true;
    if (!subnet.contains(flow.source) || flow.source == subnet.gateway()) return false;
    if (flow.original == Endpoint{subnet.gateway(), 53} || flow.original == Endpoint{docker_resolver, 53})
      return flow.translated.port != after.resolver_port;
    return is_misdirected(flow, destinations);
  });
}

}  // namespace

bool Firewall::change_in_place(const FirewallState& state) {
  const auto before = nftables_generation();
  const bool is_checked = before && before == checked_generation_;
  if (!is_checked && run_nftables(list_table).value_or("") != listing_) return false;
  if (!run_nftables(firewall_change(subnet_, *state_, state))) return false;
  if (is_checked) checked_generation_ = *before + 1;
  return true;
}

Result<> Firewall::install(const FirewallState& state) {
  if (!state_ || !change_in_place(state)) BERTH_TRY(run_nftables(firewall_rules(subnet_, state)));
  listing_ = BERTH_TRY(run_nftables(list_table));
  if (const auto moved = move_flows(subnet_, state_, state); !moved) log::warning(moved.error().message);
  if (!state_) BERTH_TRY(claim_exemption());
  state_ = state;
  return {};
}

Result<> Firewall::apply(const FirewallState& state) { return state_ == state ? Result<>() : install(state); }

Result<bool> Firewall::repair() {
  const auto generation = nftables_generation();
  if (!state_ || (generation && generation == checked_generation_)) return false;
  BERTH_TRY(claim_exemption());
  if (run_nftables(list_table).value_or("") == listing_) {
    checked_generation_ = generation;
    return false;
  }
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
  (void)run_nftables("delete table inet berth");
  const std::string handle = find_exemption().value_or("");
  if (!handle.empty()) (void)run_nftables("delete rule ip filter DOCKER-USER handle " + handle);
}

}  // namespace berth::network
