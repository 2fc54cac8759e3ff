// SPDX-License-Identifier: Apache-2.0
#include "core/network/name_files.hpp"

#include "core/model/syntax/address.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::network {
namespace {

constexpr std::string_view fixed_hosts =
    "127.0.0.1\tlocalhost\n"
    "::1\tlocalhost ip6-localhost ip6-loopback\n"
    "fe00::0\tip6-localnet\n"
    "ff00::0\tip6-mcastprefix\n"
    "ff02::1\tip6-allnodes\n"
    "ff02::2\tip6-allrouters\n";

std::string node_file(const std::string& path) { return read_file(path).value_or(""); }

/// What we use of a resolv.conf.
struct ResolvConf {
  Strings servers;
  Strings search;
  Strings options;

  static ResolvConf parse(std::string_view text) {
    ResolvConf conf;
    for (const std::string& line : split(text, '\n')) {
      const Strings parts = words(line.substr(0, line.find_first_of("#;")));
      if (parts.size() < 2) continue;
      if (parts[0] == "nameserver") conf.servers.push_back(parts[1]);
      if (parts[0] == "search" || parts[0] == "domain") conf.search.assign(parts.begin() + 1, parts.end());
      if (parts[0] == "options") conf.options.insert(conf.options.end(), parts.begin() + 1, parts.end());
    }
    return conf;
  }

  [[nodiscard]] std::string text() const {
    std::string text;
    const auto add_line = [&text](std::string_view keyword, const Strings& values) {
      if (!values.empty()) text += cat(keyword, ' ', join(words(join(values, " ")), " "), '\n');
    };
    for (const std::string& server : servers) add_line("nameserver", {server});
    add_line("search", search);
    add_line("options", options);
    return text;
  }
};

/// An instance may have no IPv6, and has a loopback of its own.
Strings reachable_servers(std::string_view resolv_conf) {
  Strings servers = ResolvConf::parse(resolv_conf).servers;
  std::erase_if(servers, [](const std::string& server) {
    const auto address = Address::parse_ipv4(server);
    return !address || address->is_loopback();
  });
  return servers;
}

bool adjusts_resolv_conf(const NameSettings& settings) {
  return !settings.servers.empty() || !settings.search_domains.empty() || !settings.options.empty();
}

std::string own_names(const StartRequest& request) {
  std::string full = request.domain_name.empty() ? request.hostname : cat(request.hostname, '.', request.domain_name);
  const auto [first_label, rest] = cut(full, '.');
  return rest ? cat(full, ' ', first_label) : full;
}

}  // namespace

std::string hosts_file(const StartRequest& request, const StringMap& extra_hosts) {
  std::string text = request.network_host ? node_file("/etc/hosts") + '\n' : std::string(fixed_hosts);
  const std::string gateway = request.network ? request.network->gateway : "127.0.0.1";
  for (const auto& [host, addresses] : extra_hosts) {
    for (const std::string& address : words(addresses))
      text += cat(address == "host-gateway" ? gateway : address, '\t', host, '\n');
  }
  if (request.network_host || request.hostname.empty()) return text;
  text += cat(request.network ? request.network->address : "127.0.1.1", '\t', own_names(request), '\n');
  for (const FurtherAddress& own : request.network.value_or(Attachment{}).more_addresses)
    text += cat(own.address, '\t', own_names(request), '\n');
  return text;
}

std::string resolv_conf(const StartRequest& request, const NameSettings& settings, std::string_view nodes_own) {
  if (request.network_host && !adjusts_resolv_conf(settings)) return std::string(nodes_own);
  ResolvConf conf = ResolvConf::parse(nodes_own);
  if (!settings.search_domains.empty()) conf.search = settings.search_domains;
  if (!settings.options.empty()) conf.options = settings.options;
  std::erase(conf.search, ".");
  if (request.network && settings.use_resolver) {
    conf.servers = {request.network->gateway};
    // First, so that a service's name never waits for the LAN, nor loses to it.
    if (!settings.search.empty()) conf.search.insert(conf.search.begin(), settings.search);
  } else if (!settings.servers.empty()) {
    conf.servers = settings.servers;
  } else if (!request.network_host) {
    conf.servers = reachable_servers(nodes_own);
    // systemd-resolved answers on loopback, and lists the real servers here.
    if (conf.servers.empty()) conf.servers = reachable_servers(node_file("/run/systemd/resolve/resolv.conf"));
  }
  // An empty text would leave the image's own file in place.
  std::string text = conf.text();
  return text.empty() ? "# The node has no name server that can be reached from here.\n" : text;
}

Strings node_name_servers() {
  Strings servers = ResolvConf::parse(node_file("/etc/resolv.conf")).servers;
  std::erase_if(servers, [](const std::string& server) { return !Endpoint::parse(server, 53); });
  return servers;
}

void add_name_files(StartRequest& request, const Strings& features, const NameSettings& settings) {
  const bool ours = request.network || request.network_host || request.network_none;
  if ((ours && contains(features, "hosts_file")) || !settings.extra_hosts.empty())
    request.hosts_file = hosts_file(request, settings.extra_hosts);
  if (!request.network_none && (adjusts_resolv_conf(settings) || (ours && contains(features, "resolv_conf"))))
    request.resolv_conf = resolv_conf(request, settings, node_file("/etc/resolv.conf"));
}

}  // namespace berth::network
