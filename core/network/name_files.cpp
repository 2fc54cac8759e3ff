#include "core/network/name_files.hpp"

#include "core/model/address.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

std::string node_file(const std::string& path) { return read_file(path).value_or(""); }

std::string routed_resolv_conf() {
  std::string text = reachable_resolv_conf(node_file("/etc/resolv.conf"));
  if (text.find("nameserver") != std::string::npos) return text;
  // systemd-resolved answers on loopback, and lists the real servers here.
  return reachable_resolv_conf(node_file("/run/systemd/resolve/resolv.conf"));
}

}  // namespace

std::string hosts_file(const std::string& hostname, const std::string& address) {
  std::string text = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n";
  if (!hostname.empty()) text += cat(address.empty() ? "127.0.1.1" : address, '\t', hostname, '\n');
  return text;
}

std::string reachable_resolv_conf(std::string_view node_resolv_conf) {
  std::string text = "# Written by berth.\n";
  for (const std::string& line : split(node_resolv_conf, '\n')) {
    const Strings parts = words(line);
    if (parts.size() < 2) continue;
    const auto server = Address::parse(parts[1]);
    const bool usable_server = parts[0] == "nameserver" && server && server->value >> 24 != 127;
    if (usable_server || parts[0] == "search" || parts[0] == "options") text += cat(join(parts, " "), '\n');
  }
  return text;
}

void add_name_files(StartRequest& request, const Strings& features) {
  if (!request.network && !request.network_host && !request.network_none) return;
  if (contains(features, "hosts_file")) {
    request.hosts_file = request.network_host
                             ? node_file("/etc/hosts")
                             : hosts_file(request.hostname, request.network ? request.network->address : "");
  }
  if (contains(features, "resolv_conf") && !request.network_none) {
    request.resolv_conf = request.network_host ? node_file("/etc/resolv.conf") : routed_resolv_conf();
  }
}

}  // namespace berth
