// A controller's volumes, which are all its nodes'.
#include "core/api/controller/controller_daemon.hpp"
#include "core/cluster/cluster_catalog.hpp"

namespace berth {

Result<> ControllerDaemon::with_catalog(const AuditEvent& event, const CatalogEdit& edit) {
  return controller_.ask([&]() -> Result<> {
    ClusterState& state = plane().state;
    Catalog next = state.catalog;
    BERTH_TRY(edit(next, inventory_of(state).services));
    if (state.catalog.changes_to(next).empty()) return {};
    return state.transact([&] {
      if (!event.event.empty()) state.chain(event);
      store_catalog(state, std::move(next));
      return Result<>();
    });
  });
}

Result<Strings> ControllerDaemon::held_volume_keys() {
  await_facts();
  return controller_.ask([this] { return inventory_of(plane().state).held; });
}

Result<std::vector<VolumeStatus>> ControllerDaemon::held_volumes(const std::string& project, const std::string& node,
                                                                 bool /*sizes*/) {
  const auto targets = BERTH_TRY(controller_.ask([&]() -> Result<std::vector<Target>> {
    if (!node.empty()) return std::vector{*BERTH_TRY(plane().targets.find(node))};
    std::vector<Target> all;
    for (const auto& [id, target] : plane().state.targets.all()) all.push_back(target);
    return all;
  }));
  std::vector<VolumeStatus> found;
  for (const Target& target : targets) {
    const auto response = relay_.open(Caller{}, {target.id, "GET", "/api/compute/volumes", {{"project", project}}});
    if (response) {
      auto listed =
          BERTH_TRY(from_json<std::vector<VolumeStatus>>(BERTH_TRY(response->json().within("node ", target.id))));
      std::erase_if(listed, [](const VolumeStatus& it) { return it.backend.empty(); });  // The node's own records.
      for (VolumeStatus& volume : listed) found.emplace_back(std::move(volume)).node = target.id;
      continue;
    }
    // Those of a node that is away are as it last gave them, and count as in use.
    for (const std::string& key : target.facts.value_or(Facts{}).volumes) {
      const auto [owner, name] = cut(key, '/');
      const VolumeRef volume{std::string(owner), std::string(name.value_or(""))};
      if (project.empty() || owner == project) found.push_back({{volume}, {}, true, false, target.id});
    }
  }
  return found;
}

Result<> ControllerDaemon::change_volume(const VolumeStatus& volume, const std::string& event, NodeRequest request) {
  request.path = "/api/compute/volumes/" + percent_encode(volume.name);
  request.query.emplace_back("project", volume.project);
  request.decision = BERTH_TRY(record({event, {}, volume.project, volume.name, request.node}));
  BERTH_TRY(BERTH_TRY(relay_.open(Caller{}, request)).json());
  // The next placement must know where the volume is.
  controller_.await<bool>([&](const auto& done) { plane().targets.refresh([done] { done(true); }, request.node); });
  return {};
}

Result<> ControllerDaemon::remove_volume(const VolumeStatus& volume, bool force) {
  return change_volume(volume, "volume.remove", {volume.node, "DELETE", {}, {{"force", force ? "true" : "false"}}});
}

Result<> ControllerDaemon::import_volume(Exchange& exchange, const VolumeStatus& volume) {
  NodeRequest request{.method = "PUT", .query = {{"backend", exchange.parameter("backend")}}};
  request.node = BERTH_TRY(controller_.ask([&]() -> Result<std::string> {
    const auto& all = plane().state.targets.all();
    const std::string named = !volume.node.empty() ? volume.node : exchange.parameter("node");
    if (named.empty() && all.size() != 1) return invalid("say which node is to have the new volume, with --node");
    const Target* target = named.empty() ? &all.begin()->second : BERTH_TRY(plane().targets.find(named));
    if (target->tier == Tier::discovered)
      return invalid("node ", target->id, " is only discovered, so it is given no data");
    return target->id;
  }));
  request.upload = BERTH_TRY(exchange.body());
  return change_volume(volume, "volume.import", std::move(request));
}

Result<> ControllerDaemon::serve_volume_export(Exchange& exchange, const VolumeStatus& volume) {
  NodeRequest request{
      volume.node, "GET", "/api/compute/volumes/" + percent_encode(volume.name), {{"project", volume.project}}};
  request.decision = BERTH_TRY(record({"volume.export", {}, volume.project, volume.name, volume.node}));
  return relay_.pass_on(exchange, request);
}

}  // namespace berth
