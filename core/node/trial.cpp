// SPDX-License-Identifier: Apache-2.0
#include "core/node/trial.hpp"

#include "core/model/syntax/names.hpp"
#include "core/node/volumes.hpp"

namespace berth::node {
namespace {

OwnNetworking own_networking_of(const std::string& project, const std::string& name, const ServiceSpec& spec) {
  OwnNetworking own{to_backend_ports(spec.ports)};
  for (const auto& [key, membership] : networks_of(project, spec)) {
    const auto [owner, network] = cut(key, '/');
    Strings aliases = membership.aliases;
    aliases.insert(aliases.end(), {name, cat(name, '.', project, '.', dns::internal_domain)});
    if (!spec.container_name.empty()) aliases.push_back(spec.container_name);
    own.networks.push_back({std::string(owner), std::string(*network), aliases, membership.internal});
  }
  return own;
}

Result<> check_plan(Node& node, const std::string& project, const ServiceSpec& spec, const LaunchPlan& plan) {
  const std::string& backend = plan.record.backend;
  if (!plan.can_exec && resolve_health(spec.healthcheck, {}))
    return invalid("backend ", backend, " cannot run health checks");
  if (!plan.can_exec && (!spec.post_start.empty() || !spec.pre_stop.empty()))
    return invalid("backend ", backend, " cannot run hooks");
  const bool shut_in = std::ranges::any_of(spec.networks, [](const auto& it) { return it.second.internal; });
  const StartRequest& request = plan.request;
  const bool renames = std::ranges::any_of(spec.links, [](const auto& it) { return it.first != it.second; });
  if (!request.network && !spec.network_host &&
      ((!spec.ports.empty() && request.ports.empty()) || (shut_in && request.networks.empty()))) {
    return invalid("backend ", backend, " lacks the feature network, which ports and internal networks need");
  }
  const auto has_addressing = [](const auto& it) { return !it.second.addressing.empty(); };
  if (on_own_network(request) && (!spec.mac_address.empty() || std::ranges::any_of(spec.networks, has_addressing)))
    return invalid("backend ", backend,
                   " lacks the feature network, which ipam, enable_ipv6, an MTU and mac_address need");
  if (renames && on_own_network(request))
    return invalid("backend ", backend, " lacks the feature network, which an alias in links needs");
  if (plan.request.volumes.empty()) return {};
  const auto volumes = BERTH_TRY(list_volumes_to_apply(node, project));
  for (const VolumeStatus& volume : volumes) {
    if (volume.backend == backend || !contains(plan.record.volumes, volume_key(volume))) continue;
    return fail(Status::conflict, "volume ", volume.name, " would be left behind on backend ", volume.backend,
                "; export it, remove it, and import it on ", backend);
  }
  return {};
}

}  // namespace

LaunchRequest trial_request(const std::string& project, const std::string& name, const ServiceSpec& spec) {
  LaunchRequest launch = replica_request({.project = project, .name = name, .policy = spec}, spec, 1);
  launch.id = launch.container = launch.volume_tag = new_id();
  const auto stand_in = [&launch](const std::string& lender) { return lender.empty() ? "" : launch.id; };
  launch.borrowed = {stand_in(spec.network_service), stand_in(spec.pid_service), stand_in(spec.ipc_service)};
  launch.own_networking = own_networking_of(project, name, spec);
  launch.trial = true;
  return launch;
}

Result<Trial> try_service(Node& node, const ServiceSpec& spec, const LaunchRequest& launch) {
  const LaunchPlan plan =
      BERTH_TRY(node.await<Result<LaunchPlan>>([&](const auto& done) { plan_launch(node.parts(), launch, done); }));
  if (const auto fit = check_plan(node, launch.project, spec, plan); !fit)
    return fit.error().status == Status::not_found ? invalid(fit.error().message) : fit.error();
  Trial trial{{new_id(), spec, plan.request.image, plan.record.backend}, plan.image};
  if (on_own_network(plan.request)) trial.version.own_networking = launch.own_networking;
  return trial;
}

}  // namespace berth::node
