// The text of an instance's /etc/hosts and /etc/resolv.conf.
#pragma once

#include <berth/start.hpp>

namespace berth {

/// `address` is empty for an instance that has only loopback.
std::string hosts_file(const std::string& hostname, const std::string& address);

/// The node's own settings, less the servers that an instance cannot reach: those on loopback, and IPv6 ones.
std::string reachable_resolv_conf(std::string_view node_resolv_conf);

/// The servers in the node's own resolv.conf, as the resolver can use them.
Strings node_name_servers();

struct NameSettings {
  bool use_resolver = false;  ///< On berth's network, ask the gateway.
  std::string search;         ///< Then with this suffix.
  Strings servers;            ///< Otherwise these, in place of the node's.
  StringMap extra_hosts;
  Strings search_domains;  ///< In place of the node's.
  Strings options;
};

/// Fills in the two files, to suit the request's network. One that nobody asked for is left out if the backend lacks
/// it.
void add_name_files(StartRequest& request, const Strings& features, const NameSettings& settings);

}  // namespace berth
