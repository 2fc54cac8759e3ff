// SPDX-License-Identifier: Apache-2.0
#include "core/node/deployer.hpp"
#include "core/node/engine/node_engine.hpp"

namespace berth::node {
namespace {

class NodeServices : public engine::ServiceApi, NodeAccess {
 public:
  NodeServices(engine::Engine& engine, NodeAccess access) : engine::ServiceApi(engine), NodeAccess(access) {}

  Statuses statuses(const std::string& project) override { return statuses_of(project, {}); }

  Statuses statuses_of(const std::string& project, const std::string& name) override {
    return node.ask([&] { return node.services().statuses(project, name); });
  }

  Result<ServiceRecord> find(const std::string& project, const std::string& name) override {
    return node.ask([&]() -> Result<ServiceRecord> { return BERTH_TRY(node.services().find(project, name))->record; });
  }

 private:
  Result<policy::DeploymentReport> deploy(const policy::Deployment& deployment) override {
    return deploy_on(node, deployment);
  }

  Result<Strings> begin_command(policy::Command what, const ServiceRecord& service,
                                std::optional<int> replica) override {
    return node.ask([&]() -> Result<Strings> {
      return node.services().command(what, *BERTH_TRY(node.services().find(service.project, service.name)), replica);
    });
  }

  Result<Strings> begin_removal(const std::string& project, const std::string& name) override {
    // With no controller left to ask, placed work would otherwise run for ever.
    const bool has_left = !member.has_controllers();
    return node.ask([&]() -> Result<Strings> {
      Strings keys;
      std::vector<ServiceRecord> records;
      for (const auto& [key, service] : policy::in_project(node.services().all(), project)) {
        if (!name.empty() && !service.record.is_called(name)) continue;
        keys.push_back(key);
        if (!service.placed() || !has_left) records.emplace_back(service.record).removing = true;
      }
      BERTH_TRY(node.services().put(records));
      if (has_left) BERTH_TRY(member.agent().abandon(project, name));
      return keys;
    });
  }

  Result<bool> are_removed(const Strings& keys) override {
    return node.ask([&] {
      const policy::ServiceMap& all = node.services().all();
      return std::ranges::none_of(keys,
                                  [&all](const auto& key) { return all.contains(key) && all.at(key).record.removing; });
    });
  }
};

}  // namespace

std::unique_ptr<engine::ServiceApi> make_service_api(engine::Engine& engine, NodeAccess access) {
  return std::make_unique<NodeServices>(engine, access);
}

}  // namespace berth::node
