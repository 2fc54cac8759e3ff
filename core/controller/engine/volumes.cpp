// SPDX-License-Identifier: Apache-2.0
#include "core/controller/engine/controller_engine.hpp"

namespace berth::controller {
namespace {

/// A controller's volumes are all its nodes'.
class ControllerVolumes : public engine::VolumeApi, ControllerAccess {
 public:
  ControllerVolumes(engine::Engine& engine, const ControllerAccess& access)
      : engine::VolumeApi(engine), ControllerAccess(access) {}

 private:
  Result<Strings> held_keys() override {
    await_node_info();
    return controller.ask([this] { return plane().state.resource_view().held; });
  }

  Work work() override {
    return controller.ask([this] {
      const ClusterState& state = plane().state;
      Work found;
      for (const auto& [id, pending] : state.pending_jobs.all()) {
        const Job* job = state.jobs.find(id);
        if (job == nullptr || job->outcome != Outcome::queued) continue;
        for (const std::string& key : named_volumes(job->project, pending.spec)) found.jobs[key].push_back(id);
      }
      for (const auto& [decision, placement] : state.placements.all()) {
        if (placement.workload_kind == job_kind) continue;
        for (const std::string& key : placement.volumes) found.homes[key].push_back(placement.node);
      }
      return found;
    });
  }

  Result<std::vector<VolumeStatus>> held(const std::string& project, const std::string& named,
                                         bool /*sizes*/) override {
    const auto nodes = BERTH_TRY(controller.ask([&] { return nodes_called(named); }));
    std::vector<VolumeStatus> found;
    for (const NodeRecord& node : nodes) {
      const auto response =
          node_client->open(engine::Caller{}, {node.id, "GET", "/api/compute/volumes", {{"project", project}}});
      if (response) {
        auto listed =
            BERTH_TRY(from_json<std::vector<VolumeStatus>>(BERTH_TRY(response->json().within("node ", node.id))));
        std::erase_if(listed, [](const VolumeStatus& it) { return it.backend.empty(); });  // The node's own records.
        for (VolumeStatus& volume : listed) found.emplace_back(std::move(volume)).node = node.id;
        continue;
      }
      // Those of a node that is away are as it last gave them, and count as in use.
      for (const std::string& key : node.info.value_or(NodeInfo{}).volumes) {
        const auto [owner, name] = cut(key, '/');
        const VolumeRef volume{std::string(owner), std::string(name.value_or(""))};
        if (project.empty() || owner == project) found.push_back({{volume}, {}, true, false, node.id});
      }
    }
    return found;
  }

  Result<> remove_data(const VolumeStatus& volume, bool force) override {
    return change(volume, "volume.remove", {volume.node, "DELETE", {}, {{"force", force ? "true" : "false"}}});
  }

  Result<> import_data(const VolumeStatus& volume, const engine::Upload& tar) override {
    const auto nodes = BERTH_TRY(controller.ask([&] { return nodes_called(volume.node); }));
    if (nodes.size() != 1) return invalid("say which node is to have the new volume, with --node");
    if (nodes[0].tier == Tier::discovered)
      return invalid("node ", nodes[0].id, " is only discovered, so it is given no data");
    NodeRequest request{nodes[0].id, "PUT", {}, {{"backend", volume.backend}}};
    request.upload = BERTH_TRY(tar());
    return change(volume, "volume.import", request);
  }

  Result<> export_data(const VolumeStatus& volume, const engine::VolumeExport& request) override {
    NodeRequest asked{volume.node, "GET"};
    // A node that would not pause the writers refuses this parameter.
    if (request.pause_limit || volume.mounted)
      asked.query.emplace_back("pause_limit_ms", cat(request.pause_limit.value_or(engine::usual_pause_limit).count()));
    const NodeResponse response = BERTH_TRY(open(volume, "volume.export", asked));
    if (response.message->status != 200) BERTH_TRY(response.json());
    return response.message->drain(request.send);
  }

  /// With no name, all. On the loop's thread.
  [[nodiscard]] Result<std::vector<NodeRecord>> nodes_called(const std::string& name) const {
    if (!name.empty()) return std::vector<NodeRecord>(1, *BERTH_TRY(plane().registry.find(name)));
    std::vector<NodeRecord> all;
    for (const auto& [id, node] : plane().state.nodes.all()) all.push_back(node);
    return all;
  }

  Result<NodeResponse> open(const VolumeStatus& volume, const std::string& event, NodeRequest request) {
    request.path = "/api/compute/volumes/" + percent_encode(volume.name);
    request.query.emplace_back("project", volume.project);
    request.decision = BERTH_TRY(audit({event, {}, volume.project, volume.name, request.node}));
    return node_client->open(engine::Caller{}, request);
  }

  Result<> change(const VolumeStatus& volume, const std::string& event, const NodeRequest& request) {
    BERTH_TRY(BERTH_TRY(open(volume, event, request)).json());
    refresh(request.node);  // The next placement must know where the volume is.
    return {};
  }
};

}  // namespace

std::unique_ptr<engine::VolumeApi> make_volume_api(engine::Engine& engine, const ControllerAccess& access) {
  return std::make_unique<ControllerVolumes>(engine, access);
}

}  // namespace berth::controller
