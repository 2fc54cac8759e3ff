// SPDX-License-Identifier: Apache-2.0
#include "core/policy/resources/resolution.hpp"

#include "core/policy/resources/network_resolution.hpp"
#include "core/policy/resources/volume_resolution.hpp"

namespace berth::policy {

namespace {

Result<> check_still_there(const std::string& project, const ServiceSpec& spec, const ResourceView& view) {
  const auto gone = [](std::string_view kind, const std::string& key) {
    return fail(Status::conflict, kind, ' ', key.substr(key.find('/') + 1),
                " has been removed since; apply the file instead");
  };
  const auto networks = view.catalog.all_networks();
  for (const auto& [key, membership] : networks_of(project, spec)) {
    if (!networks.contains(key)) return gone("network", key);
    if (networks.at(key).addressing.subnets != membership.addressing.subnets)
      return fail(Status::conflict, "network ", networks.at(key).name,
                  " had other subnets then; to go back, apply the earlier file");
  }
  const auto volumes = view.catalog.all_volumes(view.held);
  for (const Strings& keys : {named_volumes(project, spec), spec.device_volumes}) {
    for (const std::string& key : keys) {
      if (!volumes.contains(key)) return gone("volume", key);
    }
  }
  return {};
}

}  // namespace

Result<Resolution> resolve_resources(const Deployment& deployment, const ResourceView& view) {
  BERTH_TRY(validate(deployment));
  Resolution resolution{deployment, view.catalog};
  if (deployment.rollback_to != 0) {
    for (const auto& [name, spec] : deployment.spec.services)
      BERTH_TRY(about(deployment, name, check_still_there(deployment.project, spec, view)));
    return resolution;
  }
  const Requester requester{deployment.project, deployment.by_token, view.services, resolution.warnings};
  BERTH_TRY(resolve_networks(resolution.deployment, requester, resolution.catalog));
  BERTH_TRY(VolumeResolver(requester, resolution.catalog, view.held).resolve(resolution.deployment));
  BERTH_TRY(validate(resolution.deployment));
  return resolution;
}

bool needs_held_volumes(const Deployment& deployment) {
  return std::ranges::any_of(deployment.spec.services, [](const auto& entry) {
    return !named_volumes({}, entry.second).empty() || !entry.second.external_volumes.empty();
  });
}

Result<Catalog> resolve_volumes(JobSpec& spec, const std::string& project, bool by_token, const ResourceView& view) {
  Catalog catalog = view.catalog;
  Strings warnings;
  const Requester requester{project.empty() ? std::string(default_project) : project, by_token, view.services,
                            warnings};
  BERTH_TRY(VolumeResolver(requester, catalog, view.held).resolve(spec, project.empty()));
  return catalog;
}

bool needs_held_volumes(const JobSpec& spec, const std::string& project, const Catalog& catalog) {
  return !std::ranges::all_of(named_volumes(project.empty() ? std::string(default_project) : project, spec),
                              [&catalog](const std::string& key) { return catalog.volumes.contains(key); });
}

}  // namespace berth::policy
