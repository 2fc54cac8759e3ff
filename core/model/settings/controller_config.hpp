// SPDX-License-Identifier: Apache-2.0
// A controller's settings, as plain values.
#pragma once

#include "core/model/settings/node_config.hpp"
#include "support/text.hpp"

namespace berth {

inline constexpr std::string_view default_controller_socket = BERTH_RUNSTATEDIR "/berth/controller.sock";
inline constexpr uint16_t default_cluster_port = 7420;

struct PeerConfig {
  std::string address;  ///< HOST:PORT.
  std::string key;      ///< Empty trusts the first that answers there.
  Tier tier = Tier::discovered;

  void fields(auto& field) {
    field.required("address", address);
    BERTH_FIELDS(field.optional, key, tier);
  }
};

/// Gives a host with no port the usual one.
inline Result<std::string> parse_peer_address(std::string_view text) {
  if (const auto given = Endpoint::parse(text, default_cluster_port)) return given->text();
  const auto [host, port] = cut(text, ':');
  const auto number = port ? parse_integer<uint16_t>(*port) : default_cluster_port;
  if (!consists_of(lower(host), "abcdefghijklmnopqrstuvwxyz0123456789.-_") || number.value_or(0) == 0)
    return invalid(quote(text), " is not HOST or HOST:PORT");
  return cat(lower(host), ':', *number);
}

struct AgentlessConfig {
  std::string id;
  Tier tier = Tier::discovered;
  ComputeConfig compute;  ///< It allows one backend.
};

struct EtcdConfig {
  Strings endpoints;  ///< URLs. With none, the store is SQLite.
  std::string prefix = "/berth";
  std::string ca_file;
  std::string certificate_file;
  std::string key_file;
  int64_t lease_ms = 10'000;
  std::string user;  ///< For an etcd that has authentication on.
  std::string password_file;
  bool compact = true;
};

/// Where the subnets come from that nodes are given.
struct SubnetPool {
  Subnet range{{0x0A700000}, 12};  // 10.112.0.0/12
  int node_prefix = 20;
};

/// How much of the audit log is kept.
struct AuditConfig {
  int64_t keep = 10'000;  ///< Entries in the store.
  int64_t archive_bytes = int64_t{1} << 30;
};

struct ControllerConfig : DaemonConfig {
  std::vector<PeerConfig> peers;
  std::vector<AgentlessConfig> agentless;
  int64_t dead_after_ms = 30'000;
  std::string membership_file;
  SubnetPool pool;
  EtcdConfig etcd;
  AuditConfig audit;
};

}  // namespace berth
