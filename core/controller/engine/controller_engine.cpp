// SPDX-License-Identifier: Apache-2.0
#include "core/controller/engine/controller_engine.hpp"

#include <thread>

namespace berth::controller {
namespace {

using namespace std::chrono_literals;

class ControllerSystem : public engine::SystemApi, ControllerAccess {
 public:
  explicit ControllerSystem(const ControllerAccess& access) : ControllerAccess(access) {}

  std::vector<BackendStatus> backends() override {
    return controller.ask([this] {
      std::vector<BackendStatus> rows;
      for (const auto& [id, node] : plane().state.nodes.all()) {
        const std::string silence = plane().nodes.silence_of(id);
        for (const BackendStatus& offered : node.info.value_or(NodeInfo{}).backends) {
          BackendStatus& row = rows.emplace_back(offered);
          row.node = id;
          if (!silence.empty()) std::tie(row.state, row.reason) = std::pair(BackendState::unavailable, silence);
        }
      }
      return rows;
    });
  }

  std::vector<NodeStatus> nodes() override {
    return controller.ask([this] { return plane().registry.list(); });
  }

  Result<size_t> remove_strays(const std::string& name) override {
    constexpr int64_t timeout_ms = 600'000;
    const NodeRecord node =
        BERTH_TRY(controller.ask([&]() -> Result<NodeRecord> { return *BERTH_TRY(plane().registry.find(name)); }));
    if (!node.info || !node.info->strays) return size_t{0};
    const std::string decision = BERTH_TRY(audit({.event = "node.sweep", .node = node.id}));
    const rpc::NodeCall call{rpc::methods::sweep, decision, Json::object()};
    auto reply = controller.await<Result<Json>>([&](const auto& done) {
      if (plane().state.nodes.find(node.id) == nullptr) return done(fail(Status::conflict, "it has been removed"));
      plane().nodes.call(node.id, call, timeout_ms, [done](const rpc::Answer& answer) { done(answer.body); });
    });
    const Json removed = BERTH_TRY(std::move(reply).within("node ", node.id));
    refresh(node.id);
    return static_cast<size_t>(removed["removed"].integer());
  }

  Result<> note(const trust::AuditEvent& event) override {
    BERTH_TRY(audit(event));
    return {};
  }

  Result<> with_catalog(const trust::AuditEvent& event, const CatalogEdit& edit) override {
    return order([&]() -> Result<> {
      ClusterState& state = plane().state;
      policy::Catalog next = state.catalog;
      BERTH_TRY(edit(next, state.resource_view().services));
      if (next == state.catalog) return {};
      return state.change([&] {
        if (!event.event.empty()) state.audit(event);
        state.store_catalog(std::move(next));
      });
    });
  }
};

class ControllerImages : public engine::ImageApi, ControllerAccess {
 public:
  ControllerImages(engine::Engine& engine, const ControllerAccess& access)
      : engine::ImageApi(engine), ControllerAccess(access) {}

 private:
  Strings platforms(const std::string& backend) override {
    Strings all = backend.empty() ? Strings{} : platforms_on_nodes(backend);
    for (std::string& other : platforms_on_nodes({})) all.push_back(std::move(other));
    all.insert(all.end(), {node_platform(), ""});  // A node for it may yet come.
    return all;
  }

  void await_backends() override { await_node_info(); }

  Result<> note(const trust::AuditEvent& event) override {
    BERTH_TRY(audit(event));
    return {};
  }

  Result<> store_revocation(const std::string& subject) override {
    return order([&] { return plane().revoke(subject); });
  }
};

}  // namespace

void ControllerAccess::refresh(const std::string& only) const {
  controller.await<bool>([&](const auto& done) { plane().nodes.refresh([done] { done(true); }, only); });
}

void ControllerAccess::await_node_info() const {
  const auto is_unheard = [this](const auto& entry) {
    const NodeSession& session = plane().nodes.session(entry.first);
    const std::optional<NodeInfo>& info = entry.second.info;
    if (!session.answering || !info) return !session.tried;
    const bool renumbering = info->network && !info->network->given && !info->network->in_use &&
                             session.mesh_error.empty() && entry.second.tier != Tier::discovered &&
                             info->network->subnet != entry.second.subnet;
    return info->starting || renumbering;
  };
  const auto any_unheard = [&] {
    return plane().registry.is_learning() || std::ranges::any_of(plane().state.nodes.all(), is_unheard);
  };
  for (const Deadline deadline = Deadline::in(5s); controller.ask(any_unheard) && !deadline.passed();)
    std::this_thread::sleep_for(5ms);
}

Strings ControllerAccess::platforms_on_nodes(const std::string& backend) const {
  return controller.ask([&] {
    Strings platforms;
    for (const auto& [id, node] : plane().state.nodes.all())
      if (node.info) policy::add_platforms(platforms, node.info->backends, backend);
    return platforms;
  });
}

Result<std::pair<images::ImageRecord, images::ImageHandle>> ControllerAccess::find_image(
    const WorkloadSpec& spec, const std::string& platform) const {
  auto found = controller.images().find(spec.image, {platform});
  if (!found || found->first.offered.size() < 2) return found;
  await_node_info();
  const Strings runnable = platforms_on_nodes(spec.backend);
  return runnable.empty() ? found : controller.images().find(spec.image, {platform, runnable});
}

Result<std::pair<ImageTraits, images::ImageHandle>> traits_of(
    const Result<std::pair<images::ImageRecord, images::ImageHandle>>& found) {
  if (!found) return found.error();
  const auto& [record, handle] = *found;
  return std::pair(ImageTraits{{record.name, record.digest}, handle->platform, handle->config}, handle);
}

std::unique_ptr<engine::Engine> make_controller_engine(Controller& controller) {
  auto engine = std::make_unique<engine::Engine>(controller.config(), controller.identity(), controller.images(),
                                                 controller.trust(), controller.events(), controller.store());
  const ControllerAccess access{controller, std::make_shared<NodeClient>(controller)};
  engine->system = std::make_unique<ControllerSystem>(access);
  engine->images = std::make_unique<ControllerImages>(*engine, access);
  engine->builds = make_build_api(*engine, access);
  engine->services = make_service_api(*engine, access);
  engine->replicas = make_replica_api(*engine, access);
  engine->jobs = make_job_api(*engine, access);
  engine->volumes = make_volume_api(*engine, access);
  engine->cluster = make_cluster_api(access);
  return engine;
}

}  // namespace berth::controller
