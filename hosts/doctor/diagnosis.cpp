// SPDX-License-Identifier: Apache-2.0
#include "hosts/doctor/diagnosis.hpp"

#include "core/model/syntax/units.hpp"
#include "core/network/gateways.hpp"
#include "core/network/name_files.hpp"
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

}  // namespace

Diagnosis examine_port_53(const ComputeConfig& config) {
  constexpr const char* check = "port 53";
  if (!config.dns) return {check, Severity::ok, "compute.dns is off"};
  for (const char* table : {"udp", "tcp"}) {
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
  return {check, Severity::warning, "resolv.conf has no server, so workloads cannot look up outside names",
          "set compute.dns_upstream"};
}

Diagnosis examine_subnet(const ComputeConfig& config) {
  // A controller may have moved a running node from the default.
  auto node = network::Netlink::open();
  const Subnet subnet =
      node && !config.subnet_is_given ? network::find_node_subnet(*node).value_or(config.subnet) : config.subnet;
  for (const Subnet& own : {subnet, config.subnet6}) {
    const auto clash = network::find_clash(own, !own.base.ipv6);
    if (clash && !*clash) continue;
    return {"subnet", own.base.ipv6 ? Severity::warning : Severity::problem,
            clash ? cat(own.text(), " clashes with ", **clash) : clash.error().message,
            cat("set compute.subnet", own.base.ipv6 ? "6" : "", " to a range that this machine does not use")};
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

}  // namespace berth::doctor
