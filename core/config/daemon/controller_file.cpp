// SPDX-License-Identifier: Apache-2.0
#include "core/config/daemon/controller_file.hpp"

#include "core/config/daemon/daemon_file.hpp"
#include "core/model/syntax/names.hpp"
#include "core/model/syntax/units.hpp"
#include "support/files.hpp"
#include "support/url.hpp"

namespace berth::config {
namespace {

constexpr int64_t least_dead_after_ms = 1000;

Result<> add_peer(const Yaml& node, std::vector<PeerConfig>& peers) {
  const auto address = [](const Yaml& it) { return it.as(parse_peer_address); };
  PeerConfig peer;
  BERTH_TRY(node.read_members({{"address", into(peer.address, address)},
                               {"key", into(peer.key, read_key)},
                               {"tier", into(peer.tier, &Yaml::as_enum<Tier>)}}));
  if (peer.address.empty()) return node.error("a peer needs an address");
  for (const PeerConfig& other : peers) {
    if (other.address == peer.address || (!peer.key.empty() && other.key == peer.key))
      return node.error("an earlier peer has the same address or key");
  }
  peers.push_back(std::move(peer));
  return {};
}

Result<> add_agentless(const Yaml& node, const std::string& folder, std::vector<AgentlessConfig>& targets) {
  AgentlessConfig target{.compute = {.dns = false}};
  ComputeConfig& compute = target.compute;
  std::optional<BackendConfig> settings;
  BERTH_TRY(node.read_members({{"id", into(target.id, &Yaml::as_string)},
                               {"tier", into(target.tier, &Yaml::as_enum<Tier>)},
                               {"backend", into(compute.default_backend, &Yaml::as_string)},
                               {"settings", into(settings, read_backend)},
                               {"plugin_dirs", paths_into(compute.plugin_dirs, folder)},
                               {"allow_compute_exec", into(compute.allow_exec, &Yaml::as_boolean)}}));
  if (!is_project_name(target.id) || !is_backend_name(compute.default_backend))
    return node.error("an agentless target needs an id and a backend, in a-z, 0-9, - and _");
  if (std::ranges::count(targets, target.id, &AgentlessConfig::id) > 0)
    return node.error("an earlier agentless target has the id ", target.id);
  compute.allow = {compute.default_backend};
  if (settings) compute.backends[compute.default_backend] = *settings;
  targets.push_back(std::move(target));
  return {};
}

Result<> read_store(const Yaml& node, const std::string& folder, EtcdConfig& etcd) {
  const auto endpoints = [](const Yaml& list) -> Result<Strings> {
    Strings urls = BERTH_TRY(read_one_or_more(list));
    for (const std::string& url : urls) BERTH_TRY(list.here(Url::parse(url)));
    return urls.empty() ? list.error("name at least one endpoint") : Result<Strings>(urls);
  };
  BERTH_TRY(node.read_members({{"etcd", into(etcd.endpoints, endpoints)},
                               {"prefix", into(etcd.prefix, &Yaml::as_string)},
                               {"lease", amount_into(etcd.lease_ms, parse_duration_ms)},
                               {"user", into(etcd.user, &Yaml::as_string)},
                               {"password_file", path_into(etcd.password_file, folder)},
                               {"compact", into(etcd.compact, &Yaml::as_boolean)},
                               {"tls", section({{"ca", path_into(etcd.ca_file, folder)},
                                                {"cert", path_into(etcd.certificate_file, folder)},
                                                {"key", path_into(etcd.key_file, folder)}})}}));
  if (etcd.endpoints.empty() && !node.children.empty()) return node.error("these keys are only for etcd");
  if (etcd.user.empty() != etcd.password_file.empty()) return node.error("user and password_file go together");
  if (etcd.certificate_file.empty() != etcd.key_file.empty()) return node["tls"].error("cert and key go together");
  if (etcd.lease_ms % 1000 != 0) return node["lease"].error("the lease is a whole number of seconds");
  const auto is_plain = [](const std::string& url) { return !Url::parse(url)->secure; };
  if (node.find("tls") != nullptr && std::ranges::any_of(etcd.endpoints, is_plain))
    return node["etcd"].error("with tls, every endpoint is https");
  return {};
}

}  // namespace

Result<ControllerConfig> read_controller_config(const Yaml& document, const std::string& folder) {
  ControllerConfig config;
  config.data_dir = BERTH_LOCALSTATEDIR "/lib/berth-controller";
  config.socket = default_controller_socket;
  BERTH_TRY(read_daemon_file(
      document, folder, config,
      {{"peers", items([&](const Yaml& item) { return add_peer(item, config.peers); })},
       {"agentless", items([&](const Yaml& item) { return add_agentless(item, folder, config.agentless); })},
       {"lifecycle", section({{"dead_after", amount_into(config.dead_after_ms, parse_duration_ms)},
                              {"membership", path_into(config.membership_file, folder)}})},
       {"audit", section({{"keep", integer_into(config.audit.keep, 10, 1'000'000'000)},
                          {"archive_size", size_into(config.audit.archive_bytes)}})},
       {"store", [&](const Yaml& node) { return read_store(node, folder, config.etcd); }}},
      {{"pool", into(config.pool.range, read_subnet)}, {"node_prefix", integer_into(config.pool.node_prefix, 8, 30)}}));
  if (config.pool.node_prefix < config.pool.range.prefix)
    return document["cluster"].error("a /", config.pool.node_prefix,
                                     " for each node does not fit in the pool; set node_prefix");
  if (config.cluster.listen && config.etcd.endpoints.empty())
    return document["cluster"]["listen"].error("controllers can stand by for each other only on store.etcd");
  if (config.cluster.listen && config.cluster.listen->address.is_any())
    return document["cluster"]["listen"].error("give the address at which the other controllers reach this one");
  if (config.dead_after_ms < least_dead_after_ms)
    return document["lifecycle"]["dead_after"].error("the time is at least 1s");
  return config;
}

Result<ControllerConfig> load_controller_config(const std::string& path) {
  const Yaml document = BERTH_TRY(Yaml::load(path));
  ControllerConfig config = BERTH_TRY(read_controller_config(document, BERTH_TRY(real_path(parent_of(path)))));
  BERTH_TRY(check_named_files(config).within(path));
  for (const std::string& file : {config.etcd.ca_file, config.etcd.certificate_file, config.etcd.key_file})
    if (!file.empty()) BERTH_TRY(read_file(file).within(path, ": store.tls"));
  if (!config.etcd.user.empty()) BERTH_TRY(read_file(config.etcd.password_file).within(path, ": store.password_file"));
  return config;
}

}  // namespace berth::config
