// SPDX-License-Identifier: Apache-2.0
#include "core/controller/engine/controller_engine.hpp"
#include "core/controller/services/deployer.hpp"
#include "core/controller/services/service_commands.hpp"

namespace berth::controller {
namespace {

class ControllerServices : public engine::ServiceApi, ControllerAccess {
 public:
  ControllerServices(engine::Engine& engine, const ControllerAccess& access)
      : engine::ServiceApi(engine), ControllerAccess(access) {}

  Statuses statuses(const std::string& project) override {
    return controller.ask([&] { return service_statuses(plane().services, project); });
  }

  Result<ServiceRecord> find(const std::string& project, const std::string& name) override {
    return controller.ask([&]() -> Result<ServiceRecord> {
      const Table<ServiceRecord>& services = plane().state.services;
      return services.at(BERTH_TRY(policy::find_service(services.all(), std::identity{}, project, name)));
    });
  }

 private:
  // Each tag is resolved here, once, and every node then runs that digest.
  Result<policy::DeploymentReport> deploy(const policy::Deployment& deployment) override {
    ServiceImages resolved;
    std::vector<images::ImageHandle> held;
    for (const auto& [name, spec] : deployment.spec.services) {
      const auto old = find(deployment.project, name);
      const bool same =
          old && old->current.spec.image == spec.image && admits_platform(spec.platform, old->current.platform);
      auto found = deployment.images.contains(name) ? controller.images().find(deployment.images.at(name))
                                                    : find_image(spec, spec.platform);
      if (!found && same && !deployment.images.contains(name)) found = controller.images().find(old->current.image);
      const auto image = traits_of(found);
      if (image) std::tie(resolved[name], held.emplace_back()) = *image;
      if (!image && (!image.error().is(images::image_missing) || !deployment.dry_run))
        return policy::about(deployment, name, image.error()).error();
    }
    await_node_info();
    return order([&] { return deploy_across(plane().services, deployment, resolved); });
  }

  Result<Strings> begin_command(policy::Command what, const ServiceRecord& service,
                                std::optional<int> replica) override {
    return order([&] { return command_service(plane().services, what, service, replica); });
  }

  Result<Strings> begin_removal(const std::string& project, const std::string& name) override {
    return order([&] { return remove_services(plane().state, project, name); });
  }

  Result<bool> are_removed(const Strings& keys) override {
    return controller.ask([&] { return services_are_removed(plane().services, keys); });
  }
};

}  // namespace

std::unique_ptr<engine::ServiceApi> make_service_api(engine::Engine& engine, const ControllerAccess& access) {
  return std::make_unique<ControllerServices>(engine, access);
}

}  // namespace berth::controller
