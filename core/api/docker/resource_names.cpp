// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/resource_names.hpp"

#include "core/api/docker/times.hpp"
#include "core/policy/services/containers.hpp"

namespace berth::api::docker {

std::string name_of_network(const NetworkRecord& network) {
  return network.annotations.contains(name_annotation) ? network.annotations.at(name_annotation) : network.full_name();
}

Result<std::vector<engine::KnownNetwork>> all_networks(engine::Engine& engine) {
  auto networks = BERTH_TRY(engine.networks.list({}, {}));
  for (const char* mode : {"host", "none"})
    networks.push_back({{{.name = mode, .given_name = mode, .ownerless = true}}});
  return networks;
}

bool is_network_mode(const NetworkRecord& network) {
  return network.ownerless && (network.name == "host" || network.name == "none");
}

bool is_built_in(const NetworkRecord& network) {
  return is_network_mode(network) || (network.ownerless && network.name == bridge_network);
}

Result<engine::KnownNetwork> find_network(const std::vector<engine::KnownNetwork>& networks, const std::string& text) {
  std::vector<const engine::KnownNetwork*> found;
  for (const engine::KnownNetwork& network : networks) {
    if (name_of_network(network.record) != text) continue;
    if (network.record.has_shared_name() || network.record.ownerless) return network;
    found.push_back(&network);
  }
  const bool by_id = found.empty() && consists_of(text, "0123456789abcdef");
  for (const engine::KnownNetwork& network : networks) {
    if (by_id && policy::long_id(network.record).starts_with(text)) found.push_back(&network);
  }
  if (found.empty()) return fail(Status::not_found, "network ", printable(text), " not found");
  if (found.size() > 1)
    return invalid("network ", printable(text), " is ambiguous: ", found.size(), " fit it; use an id");
  return *found.front();
}

Json shown_volume(const VolumeRecord& volume) {
  return Json::object({{"Name", volume.full_name()},
                       {"Driver", "local"},
                       {"Mountpoint", volume.device},
                       {"CreatedAt", format_moment(volume.created_ms * ns_per_ms)},
                       {"Labels", to_json(labels_of(volume, "volume"))},
                       {"Scope", "local"},
                       {"Options", annotation_of(volume, "docker.options")}});
}

StringMap labels_of(const CatalogEntry& entry, std::string_view kind) {
  StringMap labels = entry.labels;
  if (entry.declared)
    labels.insert({{"com.docker.compose.project", entry.project}, {cat("com.docker.compose.", kind), entry.name}});
  return labels;
}

Json annotation_of(const CatalogEntry& entry, const std::string& name) {
  return entry.annotations.contains(name) ? Json::parse(entry.annotations.at(name)).value_or({}) : Json();
}

}  // namespace berth::api::docker
