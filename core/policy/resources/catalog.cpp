// SPDX-License-Identifier: Apache-2.0
#include "core/policy/resources/catalog.hpp"

#include <functional>

#include "support/text.hpp"

namespace berth::policy {
namespace {

Strings services_where(const ServiceRecords& services,
                       const std::function<bool(const ServiceRecord&, const ReplicaSpec&)>& uses) {
  Strings keys;
  for (const ServiceRecord* service : services) {
    if (service->removing) continue;
    if (uses(*service, service->current.spec) || (service->previous && uses(*service, service->previous->spec)))
      keys.push_back(service->key());
  }
  return keys;
}

}  // namespace

Records<NetworkRecord> Catalog::all_networks() const {
  Records<NetworkRecord> all = networks;
  const std::string name(bridge_network);
  const NetworkRecord bridge{{.name = name, .given_name = name, .ownerless = true}};
  all[bridge.key()] = bridge;
  return all;
}

Records<VolumeRecord> Catalog::all_volumes(const Strings& held) const {
  Records<VolumeRecord> all = volumes;
  for (const std::string& key : held) {
    const auto [project, name] = cut(key, '/');
    all.try_emplace(
        key,
        VolumeRecord{{.project = std::string(project), .name = std::string(name.value_or("")), .inherited = true}});
  }
  return all;
}

Strings users_of(const NetworkRecord& network, const ServiceRecords& services) {
  return services_where(services, [key = network.key()](const ServiceRecord& service, const ReplicaSpec& spec) {
    // As on Docker, a container that is not running does not keep its networks from being removed.
    return (!service.standalone || service.standalone->active) && networks_of(service.project, spec).contains(key);
  });
}

Strings users_of(const VolumeRecord& volume, const ServiceRecords& services) {
  return services_where(services, [key = volume.key()](const ServiceRecord& service, const ReplicaSpec& spec) {
    return contains(named_volumes(service.project, spec), key) || contains(service.policy.device_volumes, key);
  });
}

}  // namespace berth::policy
