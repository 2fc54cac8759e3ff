// SPDX-License-Identifier: Apache-2.0
#include "core/network/host_firewall.hpp"

#include "core/network/nftables.hpp"
#include "internal/system_programs.hpp"
#include "support/files.hpp"

namespace berth::network {
namespace {

/// Asking about a table that is not loaded would load it.
Strings legacy_programs() {
  Strings programs;
  for (const std::string family : {"ip", "ip6"}) {
    if (contains(words(read_file(cat("/proc/net/", family, "_tables_names")).value_or("")), "filter"))
      programs.push_back(family + "tables-legacy");
  }
  return programs;
}

// Table by table, since berth's own may be large.
Result<FilterChains> read_nftables() {
  std::set<std::string> tables;
  for (const FilterChain& chain : parse_nftables(BERTH_TRY(run_nftables("list chains")))) {
    if (chain.name.starts_with("inet firewalld_")) continue;  // It lasts only for a reload.
    if (chain.hook != FilterChain::Hook::none || chain.name.ends_with(" DOCKER-USER")) tables.insert(chain.table());
  }
  std::string listing;
  for (const std::string& table : tables)
    listing += BERTH_TRY(run_nftables("list table " + table, {"--handle", "--terse"}));
  return parse_nftables(listing);
}

}  // namespace

Result<FilterChains> read_host_firewall() {
  auto listed = read_nftables();
  if (!listed) listed = read_nftables();  // A table may have gone meanwhile.
  FilterChains chains = BERTH_TRY(std::move(listed));
  for (const std::string& program : legacy_programs()) {
    if (!find_system_program(program)) continue;
    const std::string rules = BERTH_TRY(run_firewall_program({program, "-w", "-S"}));
    std::ranges::move(parse_iptables(program, rules), std::back_inserter(chains));
  }
  return chains;
}

Result<HostFirewall> make_way_in_host_firewall(Strings& problems) {
  const FilterChains chains = BERTH_TRY(read_host_firewall());
  for (const Command& command : commands_to_make_way(chains)) {
    if (const auto done = run_firewall_program(command); !done) problems.push_back(done.error().message);
  }
  return HostFirewall{filters_input(chains), input_policies_of(chains)};
}

void withdraw_from_host_firewall() {
  for (const Command& command : commands_to_withdraw(read_host_firewall().value_or({})))
    (void)run_firewall_program(command);
}

bool has_legacy_firewall() { return !legacy_programs().empty(); }

}  // namespace berth::network
