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

Strings node_name_servers() {
  Strings servers;
  for (const std::string& line : split(node_file("/etc/resolv.conf"), '\n')) {
    const Strings parts = words(line);
    if (parts.size() > 1 && parts[0] == "nameserver" && Address::parse(parts[1])) servers.push_back(parts[1]);
  }
  return servers;
}

void add_name_files(StartRequest& request, const Strings& features, const NameSettings& settings) {
  const bool ours = request.network || request.network_host || request.network_none;
  if ((ours && contains(features, "hosts_file")) || !settings.extra_hosts.empty()) {
    request.hosts_file = request.network_host
                             ? node_file("/etc/hosts") + '\n'
                             : hosts_file(request.hostname, request.network ? request.network->address : "");
    for (const auto& [host, addresses] : settings.extra_hosts) {
      const std::string gateway = request.network ? request.network->gateway : "127.0.0.1";
      for (const std::string& address : words(addresses))
        request.hosts_file += cat(address == "host-gateway" ? gateway : address, '\t', host, '\n');
    }
  }
  if (request.network && settings.use_resolver && contains(features, "resolv_conf")) {
    request.resolv_conf = cat("nameserver ", request.network->gateway, '\n',
                              settings.search.empty() ? "" : cat("search ", settings.search, '\n'));
  } else if (!settings.servers.empty() && !request.network_none) {
    request.resolv_conf = cat("nameserver ", join(settings.servers, "\nnameserver "), '\n');
  } else if (ours && contains(features, "resolv_conf") && !request.network_none) {
    request.resolv_conf = request.network_host ? node_file("/etc/resolv.conf") : routed_resolv_conf();
  }
}

}  // namespace berth
