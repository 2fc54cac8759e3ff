// SPDX-License-Identifier: Apache-2.0
#include "core/config/daemon/node_file.hpp"

#include "core/config/daemon/daemon_file.hpp"
#include "core/model/addressing.hpp"
#include "core/model/settings/docker_sockets.hpp"
#include "core/model/syntax/units.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::config {
namespace {

Result<std::string> read_feature(const Yaml& node) {
  std::string name = BERTH_TRY(node.as_string());
  if (contains(known_features(), name)) return name;
  return node.error("there is no feature ", quote(name), suggestion(name, known_features()));
}

Result<int> read_mtu(const Yaml& node) { return static_cast<int>(BERTH_TRY(node.as_integer(least_mtu, greatest_mtu))); }

Result<> read_labels(const Yaml& node, StringMap& labels) {
  return node.each_member([&labels](const Yaml& label) {
    if (label.key.empty() || label.key.find_first_of("=! ") != std::string::npos)
      return Result<>(label.error("a label's name cannot be empty, or hold =, ! or a space"));
    return into(labels[label.key], &Yaml::as_string)(label);
  });
}

Result<> read_compute(const Yaml& node, const std::string& folder, ComputeConfig& compute) {
  compute.subnet_is_given = node.find("subnet") != nullptr;
  const auto add_backend = [&](const Yaml& item) { return into(compute.backends[item.key], read_backend)(item); };
  return node.read_members(
      {{"plugin_dirs", paths_into(compute.plugin_dirs, folder)},
       {"allow", into(compute.allow, &Yaml::as_strings)},
       {"default_backend", into(compute.default_backend, &Yaml::as_string)},
       {"require", into(compute.require, [](const Yaml& list) { return list.as_list_of(read_feature); })},
       {"subnet", into(compute.subnet, read_subnet)},
       {"subnet6", into(compute.subnet6, [](const Yaml& text) { return text.as(parse_node_subnet6); })},
       {"mtu", into(compute.mtu, read_mtu)},
       {"dns", into(compute.dns, &Yaml::as_boolean)},
       {"dns_upstream", endpoint_into(compute.dns_upstream, 53)},
       {"allow_compute_exec", into(compute.allow_exec, &Yaml::as_boolean)},
       {"capacity", section({{"memory", size_into(compute.capacity.memory_bytes)},
                             {"cpus", amount_into(compute.capacity.cpu_millis, parse_cpu_millis)}})},
       {"backends", [&](const Yaml& map) { return map.each_member(add_backend); }}});
}

/// Empty for `false`.
Result<std::string> read_docker_socket(const Yaml& node, const std::string& folder) {
  const auto wanted = node.as_boolean();
  if (wanted && *wanted)
    return node.error("give a path, or false; without the key it is docker.sock beside the socket");
  return wanted ? std::string() : read_socket(node, folder);
}

}  // namespace

Result<NodeConfig> read_node_config(const Yaml& document, const std::string& folder) {
  NodeConfig config;
  BERTH_TRY(read_daemon_file(
      document, folder, config,
      {{"labels", [&](const Yaml& node) { return read_labels(node, config.labels); }},
       {"build", section({{"cache_size", size_into(config.build_cache_bytes, 0)}})},
       {"compute", [&](const Yaml& node) { return read_compute(node, folder, config.compute.emplace()); }}},
      {{"advertise", into(config.cluster.advertise, &Yaml::as_strings)}},
      {{"docker_socket",
        into(config.docker_socket, [&](const Yaml& node) { return read_docker_socket(node, folder); })}}));
  if (config.docker_socket == config.socket) return document["api"].error("docker_socket and socket must differ");
  if (config.docker_socket && read_only_form_of(*config.docker_socket) == config.socket)
    return document["api"].error("socket is where docker_socket has its read-only form");
  if (!config.cluster.listen && !config.cluster.controllers.empty())
    return document["cluster"].error("controllers cannot reach this node unless it has listen");
  return config;
}

Result<NodeConfig> load_node_config(const std::string& path) {
  const Yaml document = BERTH_TRY(Yaml::load(path));
  NodeConfig config = BERTH_TRY(read_node_config(document, BERTH_TRY(real_path(parent_of(path)))));
  BERTH_TRY(check_named_files(config).within(path));
  return config;
}

}  // namespace berth::config
