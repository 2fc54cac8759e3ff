// SPDX-License-Identifier: Apache-2.0
#include "core/engine/network_api.hpp"

#include "core/base/clock.hpp"
#include "core/engine/engine.hpp"
#include "core/policy/resources/catalog_edits.hpp"

namespace berth::engine {

Result<std::vector<KnownNetwork>> NetworkApi::list(const Caller& caller, const std::string& project) const {
  std::vector<KnownNetwork> found;
  const auto look = [&](const policy::Catalog& catalog, const policy::ServiceRecords& services) {
    for (const auto& [key, network] : catalog.all_networks()) {
      if (!project.empty() && network.project != project) continue;
      Strings users = policy::users_of(network, services);
      const bool in_use = !users.empty();
      std::erase_if(users,
                    [&](const auto& it) { return caller.is_confined() && cut(it, '/').first != caller.project; });
      found.push_back({network, in_use, std::move(users)});
    }
    return Result<>();
  };
  BERTH_TRY(engine_.system->with_catalog({}, look));
  return found;
}

Result<NetworkRecord> NetworkApi::create(const std::string& project, NetworkSpec spec) const {
  spec.created_ms = now_ms();
  NetworkRecord network;
  const auto edit = [&](policy::Catalog& catalog, const policy::ServiceRecords& /*services*/) -> Result<> {
    network = BERTH_TRY(policy::create_network(catalog, project, spec));
    return {};
  };
  BERTH_TRY(engine_.system->with_catalog({"network.create", {}, project, spec.name}, edit));
  return network;
}

Result<> NetworkApi::remove(const std::string& project, const std::string& name) const {
  return engine_.system->with_catalog({"network.remove", {}, project, name}, [&](auto& catalog, const auto& services) {
    return policy::remove_network(catalog, services, project, name);
  });
}

Result<> NetworkApi::remove_unused(const std::string& project) const {
  return engine_.system->with_catalog({}, [&project](policy::Catalog& catalog, const policy::ServiceRecords& services) {
    policy::remove_unused_networks(catalog, services, project);
    return Result<>();
  });
}

}  // namespace berth::engine
