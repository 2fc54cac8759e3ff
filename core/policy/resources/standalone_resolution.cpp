// SPDX-License-Identifier: Apache-2.0
#include "core/policy/resources/standalone_resolution.hpp"

#include "core/policy/resources/addresses.hpp"
#include "core/policy/resources/catalog_edits.hpp"
#include "core/policy/resources/volume_resolution.hpp"

namespace berth::policy {
namespace {

std::string membership_key(const NetworkRecord& network) { return network.ownerless ? network.name : network.key(); }

bool leads_nowhere(const std::pair<const std::string, Membership>& entry) {
  return !entry.second.external && entry.second.project.empty();
}

}  // namespace

void make_anonymous(VolumeSpec& volume) {
  volume.name = new_id() + new_id() + new_id() + new_id();
  volume.labels.emplace(anonymous_volume_label, "");
}

Result<> resolve_standalone_volumes(ServiceSpec& spec, const std::map<std::string, VolumeSpec>& declared,
                                    Catalog& catalog, const Strings& held) {
  for (VolumeMount& mount : std::exchange(spec.volumes, {})) {
    if (mount.project.empty()) {
      const VolumeRecord volume =
          BERTH_TRY(create_volume(catalog, held, {}, declared.at(mount.name)).within("volume ", quote(mount.name)));
      if (!volume.device.empty()) {
        Bind bind = BERTH_TRY(bind_for(volume, mount));
        (mount.read_only || volume.read_only ? spec.read_only_binds : spec.binds).push_back(std::move(bind));
        spec.device_volumes.push_back(volume.key());
        continue;
      }
      std::tie(mount.project, mount.name) = std::tie(volume.project, volume.name);
    }
    spec.volumes.push_back(std::move(mount));
  }
  return {};
}

Result<> join_network(ReplicaSpec& spec, ServicePolicy& policy, const NetworkRecord& network, Membership asked) {
  if (spec.network_host || spec.network_none || !spec.network_service.empty()) {
    return invalid("a container whose network mode is ",
                   spec.network_host   ? "host"
                   : spec.network_none ? "none"
                                       : "another container's",
                   " cannot join network ", network.full_name());
  }
  asked.internal = network.internal;
  asked.external = network.ownerless;
  asked.project = network.project;
  asked.addressing = network.addressing;
  BERTH_TRY(check_fixed_addresses(asked).within("network ", network.full_name()));
  if (!network.ownerless && !network.given_name.empty()) policy.network_names[network.key()] = network.given_name;
  std::erase_if(spec.networks, leads_nowhere);
  spec.networks[membership_key(network)] = std::move(asked);
  return {};
}

Result<> leave_network(ReplicaSpec& spec, const std::string& container, const NetworkRecord& network) {
  if (spec.networks.erase(membership_key(network)) == 0)
    return invalid("the container is not connected to network ", network.full_name());
  if (spec.networks.empty()) spec.networks[container].internal = true;
  return {};
}

Result<> rejoin_networks(ReplicaSpec& spec, ServicePolicy& policy, const Catalog& catalog) {
  const Records<NetworkRecord> all = catalog.all_networks();
  for (const auto& entry : networks_of(std::string(standalone_project), spec)) {
    if (leads_nowhere(entry)) continue;
    const auto found = all.find(entry.first);
    if (found == all.end())
      return fail(Status::not_found, "network ", cut(entry.first, '/').second.value_or(""), " not found");
    BERTH_TRY(join_network(spec, policy, found->second, entry.second));
  }
  return {};
}

}  // namespace berth::policy
