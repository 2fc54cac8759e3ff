// A drop in any table's forward chain beats the accept in berth's.
#include <netinet/in.h>

#include <linux/netfilter_ipv4/ip_tables.h>

#include "core/network/firewall.hpp"
#include "core/network/nftables.hpp"
#include "hosts/doctor/diagnosis.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::doctor {
namespace {

constexpr const char* forward_check = "forward policy";

bool mentions(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// Each as FAMILY TABLE CHAIN.
Result<Strings> dropping_chains() {
  Strings chains;
  std::string table;
  std::string chain;
  for (const std::string& line : split(BERTH_TRY(run_nftables({"list chains"})), '\n')) {
    const Strings parts = words(line);
    if (parts.size() == 4 && parts[0] == "table") table = cat(parts[1], ' ', parts[2]);
    if (parts.size() == 3 && parts[0] == "chain") chain = parts[1];
    const bool sees_ipv4 = table.starts_with("ip ") || table.starts_with("inet ");
    if (sees_ipv4 && mentions(line, "hook forward") && mentions(line, "policy drop"))
      chains.push_back(cat(table, ' ', chain));
  }
  return chains;
}

/// berthd adds its own rule to the chain that Docker leaves to others.
bool lets_ours_pass(const std::string& chain) {
  const Strings rules = split(run_nftables({"list chain " + chain}).value_or(""), '\n');
  return std::any_of(rules.begin(), rules.end(), [&chain](const std::string& rule) {
    return (mentions(rule, judged_mark) && mentions(rule, "accept")) ||
           (chain.starts_with("ip filter ") && mentions(rule, "jump DOCKER-USER"));
  });
}

/// Asking about a table that is not loaded would load it.
bool legacy_iptables_drops() {
  if (!contains(words(read_file("/proc/net/ip_tables_names").value_or("")), "filter")) return false;
  const Fd socket(::socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW));
  ipt_getinfo layout{"filter"};
  socklen_t size = sizeof layout;
  if (::getsockopt(socket.get(), IPPROTO_IP, IPT_SO_GET_INFO, &layout, &size) != 0) return false;
  std::string table(sizeof(ipt_get_entries) + layout.size, '\0');
  auto* request = reinterpret_cast<ipt_get_entries*>(table.data());
  std::memcpy(request->name, layout.name, sizeof layout.name);
  request->size = layout.size;
  size = table.size();
  if (::getsockopt(socket.get(), IPPROTO_IP, IPT_SO_GET_ENTRIES, request, &size) != 0) return false;

  const std::string_view entries = std::string_view(table).substr(sizeof(ipt_get_entries));
  const size_t first = layout.hook_entry[NF_INET_FORWARD];
  const size_t policy = layout.underflow[NF_INET_FORWARD];
  const size_t target = policy + reinterpret_cast<const ipt_entry*>(&entries[policy])->target_offset;
  const bool drops = reinterpret_cast<const xt_standard_target*>(&entries[target])->verdict == -NF_DROP - 1;
  return drops && !mentions(entries.substr(first, policy - first), {"mark", sizeof "mark"});
}

}  // namespace

Diagnosis examine_forwarding() {
  if (::geteuid() != 0)
    return {forward_check, Severity::skipped, "reading the firewall needs root", "run this with sudo"};
  auto chains = dropping_chains();
  if (!chains) return {forward_check, Severity::problem, chains.error().message, "use a kernel with nf_tables"};
  std::erase_if(*chains, lets_ours_pass);
  Strings remedies;
  for (const std::string& chain : *chains) {
    remedies.push_back(cat("nft insert rule ", chain, " meta mark and ", judged_mark, " == ", judged_mark, " accept"));
  }
  if (legacy_iptables_drops()) {
    chains->emplace_back("FORWARD of iptables-legacy");
    remedies.push_back(cat("iptables-legacy -I FORWARD -m mark --mark ", judged_mark, '/', judged_mark, " -j ACCEPT"));
  }
  if (chains->empty()) return {forward_check, Severity::ok, "no firewall's policy drops what berth forwards"};
  return {forward_check, Severity::problem, cat("instances' traffic is dropped by the policy of ", join(*chains)),
          join(remedies, " && ")};
}

}  // namespace berth::doctor
