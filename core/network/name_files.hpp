// SPDX-License-Identifier: Apache-2.0
// The text of an instance's /etc/hosts and /etc/resolv.conf.
#pragma once

#include <berth/start.hpp>

namespace berth::network {

/// The servers in the node's own resolv.conf, as the resolver can use them.
Strings node_name_servers();

struct NameSettings {
  bool use_resolver = false;  ///< On berth's network, ask the gateway.
  std::string search;         ///< Then with this suffix before any other.
  Strings servers;            ///< Otherwise these, in place of the node's.
  StringMap extra_hosts;
  Strings search_domains;  ///< In place of the node's.
  Strings options;         ///< Likewise.
};

/// Extra hosts come before the instance's own line, and so win over it.
std::string hosts_file(const StartRequest& request, const StringMap& extra_hosts);

/// `nodes_own` is the text of the node's file, which gives whatever the settings do not.
std::string resolv_conf(const StartRequest& request, const NameSettings& settings, std::string_view nodes_own);

/// Fills in the two files, to suit the request's network. One that nobody asked for is left out if the backend lacks
/// it.
void add_name_files(StartRequest& request, const Strings& features, const NameSettings& settings);

}  // namespace berth::network
