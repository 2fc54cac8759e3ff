// SPDX-License-Identifier: Apache-2.0
// The node's settings, as plain values.
#pragma once

#include <berth/services.hpp>
#include <functional>

#include "core/model/backend_status.hpp"
#include "core/model/budget.hpp"
#include "core/model/job.hpp"
#include "core/model/syntax/address.hpp"

namespace berth {

inline constexpr std::string_view default_socket = BERTH_RUNSTATEDIR "/berth/berth.sock";

/// The largest in real use, which hold a model's weights, have about a third of this.
inline constexpr int64_t usual_max_layer_bytes = int64_t{64} << 30;

struct RegistryConfig {
  Strings mirrors;
  std::string ca_file;
  std::string certificate_file;
  std::string key_file;
  bool insecure = false;  ///< It need not prove who it is, and nor need any registry on loopback.
};
using RegistryConfigs = std::map<std::string, RegistryConfig>;

struct BackendConfig {
  std::optional<Hosting> hosting;
  std::string library;  ///< To open under this entry's name.
  std::optional<int64_t> stall_timeout_ms;
  bool trace = false;  ///< Log every call.
  std::string place;   ///< FILE:LINE:COLUMN, for errors.
  /// A scalar's type depends on the plugin's schema, so the settings are read only once that is known.
  std::function<Result<RawJson>(const RawJson& schema)> settings;
};

struct ComputeConfig {
  Strings plugin_dirs;
  std::optional<Strings> allow;
  std::string default_backend;
  Strings require;                                    ///< Features that every allowed backend must have.
  Subnet subnet{{0x0A4D0000}, 20};                    // 10.77.0.0/20
  bool subnet_is_given = false;                       ///< So no controller may change it.
  Subnet subnet6{{0, {0xFD000077, 0, 0}, true}, 64};  // fd00:77::/64
  int mtu = 0;                                        ///< Zero is the uplink's.
  std::map<std::string, BackendConfig> backends;
  bool dns = true;
  std::optional<Endpoint> dns_upstream;
  std::optional<bool> allow_exec;  ///< Unset allows it only at the node's own sockets.
  Resources capacity;              ///< In place of what the machine has, where it is not zero.
};

struct JobsConfig {
  size_t history = 1000;
  int64_t history_bytes = int64_t{1} << 30;  ///< Of the logs of those jobs, on a node.
  ScopeConfig scopes;
  UntrustedLimits untrusted;
};

/// When to collect unused images and old jobs.
struct DiskConfig {
  int64_t below_bytes = 0;
  int64_t below_percent = 5;
  int64_t keep_for_ms = 3'600'000;
};

struct ClusterConfig {
  std::optional<Endpoint> listen;
  Strings controllers;               ///< Their public keys.
  std::optional<Strings> advertise;  ///< The backends that controllers may use, if not all.
};

/// What a project's tokens may bring it to hold. Without a figure, that is half of all the capacity.
struct Quota {
  int64_t memory_bytes = 0;
  int64_t cpu_millis = 0;
  int64_t containers = 1000;
  std::optional<Strings> scopes;  ///< For its jobs, the first by default. Unset: the one with the project's name.
};

/// What the files of a node and of a controller share.
struct DaemonConfig {
  std::string data_dir = BERTH_LOCALSTATEDIR "/lib/berth";
  std::string socket{default_socket};
  std::optional<Endpoint> listen;
  std::string tls_certificate;
  std::string tls_key;
  LogLevel log_level = LogLevel::info;
  RegistryConfigs registries;
  int64_t max_layer_bytes = usual_max_layer_bytes;
  DiskConfig disk;
  JobsConfig jobs;
  std::map<std::string, Quota> quotas;  ///< By project, or `*` for those that are not listed.
  TrustConfig trust;
  ClusterConfig cluster;
  std::string store_key_file;
};

struct NodeConfig : DaemonConfig {
  StringMap labels;
  std::optional<ComputeConfig> compute;
  int64_t build_cache_bytes = int64_t{10} << 30;
  std::optional<std::string> docker_socket;  ///< Empty is off. Unset is beside `socket`, if that place is free.
};

}  // namespace berth
