// The text of an instance's /etc/hosts and /etc/resolv.conf.
#pragma once

#include <berth/start.hpp>

namespace berth {

/// `address` is empty for an instance that has only loopback.
std::string hosts_file(const std::string& hostname, const std::string& address);

/// The node's own settings, less the servers that an instance cannot reach: those on loopback, and IPv6 ones.
std::string reachable_resolv_conf(std::string_view node_resolv_conf);

/// Fills in whichever of the two files the backend can take, to suit the request's network.
void add_name_files(StartRequest& request, const Strings& features);

}  // namespace berth
