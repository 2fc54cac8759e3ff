// SPDX-License-Identifier: Apache-2.0
#include "core/network/egress_filter.hpp"

#include "core/dns/names.hpp"
#include "core/network/firewall.hpp"
#include "core/network/nftables.hpp"
#include "support/text.hpp"

namespace berth::network {
namespace {

constexpr std::string_view table = " inet berth_egress ";
constexpr std::string_view set_prefix = "resolved_";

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

// One at a time, since nft 1.0.6 finds only the last chain that a script lists.
std::string list_rules() {
  const auto rules_of = [](const char* chain) { return run_nftables(cat("list chain", table, chain)).value_or(""); };
  const std::string judging = rules_of("judge");
  return judging.empty() ? "" : judging + rules_of("grant");
}

std::string rules_for(const std::string& id, const Restriction& restriction) {
  const std::string set = cat(set_prefix, id);
  const std::string from = cat(" ip saddr ", restriction.address.text(), ' ');
  std::string rules = cat("add set", table, set, " { type ipv4_addr; flags dynamic; size 65535; }\n", "add rule", table,
                          "grant meta mark ", dns::grant_mark, from, "add @", set, " { ip daddr }\n");
  Strings destinations{'@' + set};
  for (const Subnet& subnet : restriction.allowed.subnets) destinations.push_back(subnet.text());
  for (const std::string& destination : destinations)
    rules += cat("add rule", table, "judge", from, "ct original ip daddr ", destination, " accept\n");
  return cat(rules, "add rule", table, "judge", from, "reject with icmpx admin-prohibited\n");
}

}  // namespace

Result<> EgressFilter::apply(const Restrictions& restrictions) {
  const auto sets = run_nftables(cat("list sets table", table));
  std::string script = cat("define links = \"", instance_link_prefix, "*\"\ndefine mesh = \"", mesh_link_prefix,
                           "*\"\ndefine redirected = ", redirected_mark, egress_rules);
  for (const std::string& word : words(sets ? *sets : "")) {
    if (word.starts_with(set_prefix) && !restrictions.contains(word.substr(set_prefix.size())))
      script += cat("delete set", table, word, '\n');
  }
  for (const auto& [id, restriction] : restrictions) script += rules_for(id, restriction);
  script += cat("add rule", table, "grant meta mark ", dns::grant_mark, " drop\n");
  if (!restrictions.empty()) BERTH_TRY(run_nftables(script));
  if (restrictions.empty() && sets) BERTH_TRY(run_nftables(cat("add table", table, "\ndelete table", table)));
  listing_ = restrictions.empty() ? "" : list_rules();
  return {};
}

Restrictions EgressFilter::found_in_force() {
  Restrictions found;
  const Strings listed = words(list_rules());
  for (size_t index = 2; index < listed.size(); ++index) {
    // "ADDRESS add @SET"
    const auto address = Address::parse(listed[index - 2]);
    if (address && listed[index - 1] == "add" && listed[index].starts_with(cat('@', set_prefix)))
      found[listed[index].substr(1 + set_prefix.size())] = {*address, {}};
  }
  return found;
}

Result<> EgressFilter::repair(const Restrictions& restrictions) {
  return restrictions.empty() || list_rules() == listing_ ? Result<>() : apply(restrictions);
}

}  // namespace berth::network
