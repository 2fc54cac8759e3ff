// Ports, routes and the disk.
#include <ifaddrs.h>

#include "core/model/units.hpp"
#include "core/network/firewall.hpp"
#include "core/network/name_files.hpp"
#include "core/store/disk.hpp"
#include "hosts/doctor/diagnosis.hpp"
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
      if (!config.subnet_is_given && gateway.link == gateway_link && route.link == "*" &&
          route.subnet.gateway() == gateway.subnet.base)
        return route.subnet;
    }
  }
  return config.subnet;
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
          cat("another resolver holds it on every address, in ", table, ", so berth's must be reached by a redirect"),
          "bind that resolver to its own addresses, as dnsmasq's bind-interfaces does; `ss -lnp sport 53` names it"};
    }
  }
  if (config.dns_upstream || !node_name_servers().empty())
    return {check, Severity::ok, "it is free for berth's resolver"};
  return {check, Severity::warning, "resolv.conf has no IPv4 server, so workloads cannot look up outside names",
          "set compute.dns_upstream"};
}

Diagnosis examine_subnet(const ComputeConfig& config) {
  const auto all = claims();
  const Subnet subnet = subnet_in_use(config, all);
  for (const Claim& claim : all) {
    const bool ours = claim.link == gateway_link || claim.link.starts_with(instance_link_prefix) ||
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
  const std::string near = nearest_existing(data_dir);
  constexpr const char* remedy = "remove images with `berth image rm`, free other space, or move data_dir";
  const auto disk = disk_space(near);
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

}  // namespace berth::doctor
