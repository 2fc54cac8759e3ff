// SPDX-License-Identifier: Apache-2.0
#include "core/network/egress_filter.hpp"

#include "core/dns/names.hpp"
#include "core/network/firewall_state.hpp"
#include "core/network/links.hpp"
#include "support/text.hpp"

namespace berth::network {
namespace {

constexpr std::string_view table = " inet berth_egress ";
constexpr std::string_view set_prefix = "resolved_";
constexpr std::string_view set6_prefix = "resolved6_";

// Traffic between services, redirected or not, is for the other table to judge, but that to a published port is judged
// here as well, by the address that it was sent to.
constexpr std::string_view egress_rules = R"(
add table inet berth_egress
add chain inet berth_egress judge { type filter hook forward priority filter - 2; }
add chain inet berth_egress grant { type filter hook output priority raw; }
flush table inet berth_egress
add rule inet berth_egress judge iifname != $links accept
add rule inet berth_egress judge ct direction reply accept
add rule inet berth_egress judge oifname $links ct status & dnat == 0 accept
add rule inet berth_egress judge oifname $links ct mark & $redirected != 0 accept
add rule inet berth_egress judge oifname $mesh accept
)";

Strings sets_of(const std::string& id) { return {cat(set_prefix, id), cat(set6_prefix, id)}; }

std::string rules_for(const std::string& id, const Restriction& restriction) {
  const std::string from = cat(" iifname \"", link_name(restriction.address), "\" ");
  std::string rules;
  for (const bool ipv6 : {false, true}) {
    const std::string set = sets_of(id)[ipv6 ? 1 : 0];
    const std::string_view family = ipv6 ? "ip6" : "ip";
    rules += cat("add set", table, set, " { type ipv", ipv6 ? 6 : 4, "_addr; flags dynamic; size 65535; }\n");
    rules += cat("add rule", table, "grant meta mark ", dns::grant_mark, ' ', family, " saddr ",
                 dns::grant_source(restriction.address, ipv6).text(), " add @", set, " { ", family, " daddr }\n");
    Strings destinations{'@' + set};
    for (const Subnet& subnet : restriction.allowed.subnets)
      if (subnet.base.ipv6 == ipv6) destinations.push_back(subnet.text());
    for (const std::string& destination : destinations)
      rules += cat("add rule", table, "judge", from, "ct original ", family, " daddr ", destination, " accept\n");
  }
  return cat(rules, "add rule", table, "judge", from, "reject with icmpx admin-prohibited\n");
}

Strings list_sets() {
  Strings names = words(run_nftables(cat("list sets table", table), {"--terse"}).value_or(""));
  std::erase_if(names,
                [](const std::string& it) { return !it.starts_with(set_prefix) && !it.starts_with(set6_prefix); });
  return names;
}

}  // namespace

Result<> EgressFilter::apply(Nftables& nftables, const Restrictions& restrictions) {
  const Strings old = sets_ ? *std::exchange(sets_, std::nullopt) : list_sets();
  Strings wanted;
  std::string script = cat("define links = \"", instance_link_prefix, "*\"\ndefine mesh = \"", mesh_link_prefix,
                           "*\"\ndefine redirected = ", redirected_mark, egress_rules);
  for (const auto& [id, restriction] : restrictions) {
    script += rules_for(id, restriction);
    std::ranges::move(sets_of(id), std::back_inserter(wanted));
  }
  script += cat("add rule", table, "grant meta mark ", dns::grant_mark, " drop\n");
  for (const std::string& set : old)
    if (!contains(wanted, set)) script += cat("delete set", table, set, '\n');
  if (!wanted.empty()) BERTH_TRY(nftables.commit(script));
  if (wanted.empty() && !old.empty()) BERTH_TRY(nftables.commit(cat("add table", table, "\ndelete table", table)));
  sets_ = std::move(wanted);
  return {};
}

Restrictions EgressFilter::found_in_force() {
  Restrictions found;
  const Strings listed = words(run_nftables(cat("list chain", table, "grant")).value_or(""));
  for (size_t index = 2; index < listed.size(); ++index) {
    // "ADDRESS add @SET"
    const auto address = Address::parse_ipv4(listed[index - 2]);
    if (address && listed[index - 1] == "add" && listed[index].starts_with(cat('@', set_prefix)))
      found[listed[index].substr(1 + set_prefix.size())] = {*address, {}};
  }
  return found;
}

}  // namespace berth::network
