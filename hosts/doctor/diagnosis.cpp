// SPDX-License-Identifier: Apache-2.0
#include "hosts/doctor/diagnosis.hpp"

#include <ifaddrs.h>
#include <netinet/in.h>

#include <linux/netfilter_ipv4/ip_tables.h>

#include "core/model/syntax/units.hpp"
#include "core/network/firewall.hpp"
#include "core/network/name_files.hpp"
#include "core/network/nftables.hpp"
#include "core/store/disk.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::doctor {
namespace {

constexpr int64_t too_little_bytes = int64_t{100} << 20;
constexpr int64_t little_bytes = int64_t{2} << 30;
constexpr int64_t too_few_files = 10'000;

/// The rows of a table under /proc/net, without its heading.
std::vector<Strings> rows_of(std::string_view table, size_t columns) {
  std::vector<Strings> rows;
  const Strings lines = split(read_file(cat("/proc/net/", table)).value_or(""), '\n');
  for (size_t i = 1; i < lines.size(); ++i) {
    if (Strings row = words(lines[i]); row.size() >= columns) rows.push_back(std::move(row));
  }
  return rows;
}

/// What the machine already does with some addresses.
struct Claim {
  Subnet subnet;
  std::string link;
  const char* kind;
};

std::vector<Claim> claims() {
  const auto address = [](const std::string& text) { return ntohl(parse_integer<uint32_t>(text, 16).value_or(0)); };
  std::vector<Claim> all;
  for (const Strings& row : rows_of("route", 8))
    all.push_back({{{address(row[1])}, std::popcount(address(row[7]))}, row[0], "the route to "});
  ifaddrs* list = nullptr;
  for (const ifaddrs* it = ::getifaddrs(&list) == 0 ? list : nullptr; it != nullptr; it = it->ifa_next) {
    if (it->ifa_addr == nullptr || it->ifa_addr->sa_family != AF_INET) continue;
    all.push_back(
        {{{ntohl(reinterpret_cast<sockaddr_in*>(it->ifa_addr)->sin_addr.s_addr)}}, it->ifa_name, "the address "});
  }
  ::freeifaddrs(list);
  return all;
}

/// A controller may have moved a running node from the default. Its route to nowhere then shows where to.
Subnet subnet_in_use(const ComputeConfig& config, const std::vector<Claim>& all) {
  for (const Claim& gateway : all) {
    for (const Claim& route : all) {
      if (!config.subnet_is_given && gateway.link == network::gateway_link && route.link == "*" &&
          route.subnet.gateway() == gateway.subnet.base)
        return route.subnet;
    }
  }
  return config.subnet;
}

constexpr const char* forward_check = "forward policy";

bool mentions(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// Each as FAMILY TABLE CHAIN.
Result<Strings> dropping_chains() {
  Strings chains;
  std::string table;
  std::string chain;
  for (const std::string& line : split(BERTH_TRY(network::run_nftables("list chains")), '\n')) {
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
  const Strings rules = split(network::run_nftables("list chain " + chain).value_or(""), '\n');
  return std::ranges::any_of(rules, [&chain](const std::string& rule) {
    return (mentions(rule, network::judged_mark) && mentions(rule, "accept")) ||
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

Diagnosis examine_port_53(const ComputeConfig& config) {
  constexpr const char* check = "port 53";
  if (!config.dns) return {check, Severity::ok, "compute.dns is off"};
  for (const char* table : {"udp", "tcp", "udp6", "tcp6"}) {
    for (const Strings& row : rows_of(table, 2)) {
      if (const auto [address, port] = cut(row[1], ':'); !consists_of(address, "0") || port != "0035") continue;
      return {
          check, Severity::warning,
          cat("another resolver holds the port on every address, in ", table,
              ", so berth's must be reached by a redirect"),
          "bind that resolver to its own addresses, as dnsmasq's bind-interfaces does; `ss -lnp sport 53` names it"};
    }
  }
  if (config.dns_upstream || !network::node_name_servers().empty())
    return {check, Severity::ok, "the port is free for berth's resolver"};
  return {check, Severity::warning, "resolv.conf has no IPv4 server, so workloads cannot look up outside names",
          "set compute.dns_upstream"};
}

Diagnosis examine_subnet(const ComputeConfig& config) {
  const auto all = claims();
  const Subnet subnet = subnet_in_use(config, all);
  for (const Claim& claim : all) {
    const bool ours = claim.link == network::gateway_link || claim.link.starts_with(network::instance_link_prefix) ||
                      (claim.link == "*" && claim.subnet == subnet);
    // A VPN takes over the default route with two that are half as wide.
    if (ours || claim.subnet.prefix <= 1 || !claim.subnet.overlaps(subnet)) continue;
    return {"subnet", Severity::problem,
            cat(subnet.text(), " clashes with ", claim.kind, claim.subnet.text(),
                claim.link == "*" ? "" : " on " + claim.link),
            "set compute.subnet to a range that this machine does not use"};
  }
  return {"subnet", Severity::ok, cat(subnet.text(), " clashes with no route or address")};
}

Diagnosis examine_disk(const std::string& data_dir) {
  const std::string near = store::nearest_existing(data_dir);
  constexpr const char* remedy = "remove images with `berth image rm`, free other space, or move data_dir";
  const auto disk = store::disk_space(near);
  if (!disk) return {"disk", Severity::problem, disk.error().message, remedy};
  if (disk->read_only)
    return {"disk", Severity::problem, near + " is read-only", "mount it for writing, or move data_dir"};
  if (disk->free_files < too_few_files)
    return {"disk", Severity::problem, cat(data_dir, " has room for only ", disk->free_files, " more files"), remedy};
  const int64_t free = disk->free_bytes;
  const std::string detail = cat(data_dir, " has ", format_bytes(free), " free");
  if (free >= little_bytes) return {"disk", Severity::ok, detail};
  return {"disk", free < too_little_bytes ? Severity::problem : Severity::warning, detail, remedy};
}

// A drop in any table's forward chain beats the accept in berth's.
Diagnosis examine_forwarding() {
  if (::geteuid() != 0)
    return {forward_check, Severity::skipped, "reading the firewall needs root", "run this with sudo"};
  auto chains = dropping_chains();
  if (!chains)
    return {forward_check, Severity::problem, chains.error().message, "install nftables, on a kernel with nf_tables"};
  std::erase_if(*chains, lets_ours_pass);
  Strings remedies;
  for (const std::string& chain : *chains) {
    remedies.push_back(cat("nft insert rule ", chain, " meta mark and ", network::judged_mark,
                           " == ", network::judged_mark, " accept"));
  }
  if (legacy_iptables_drops()) {
    chains->emplace_back("FORWARD of iptables-legacy");
    remedies.push_back(cat("iptables-legacy -I FORWARD -m mark --mark ", network::judged_mark, '/',
                           network::judged_mark, " -j ACCEPT"));
  }
  if (chains->empty()) return {forward_check, Severity::ok, "no firewall's policy drops what berth forwards"};
  return {forward_check, Severity::problem, cat("instances' traffic is dropped by the policy of ", join(*chains)),
          join(remedies, " && ")};
}

}  // namespace berth::doctor
