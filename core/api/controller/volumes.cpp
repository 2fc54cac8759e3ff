// A controller's volumes, which are all its nodes'.
#include "core/api/controller/controller_daemon.hpp"

namespace berth {

Result<std::vector<VolumeStatus>> ControllerDaemon::volumes(const Exchange& exchange) {
  const std::string project = exchange.parameter("project");
  const std::string named = exchange.parameter("node");
  const auto targets = BERTH_TRY(controller_.ask([&]() -> Result<std::vector<Target>> {
    if (!named.empty()) return std::vector{*BERTH_TRY(plane().targets.find(named))};
    std::vector<Target> all;
    for (const auto& [id, target] : plane().state.targets.all()) all.push_back(target);
    return all;
  }));
  std::vector<VolumeStatus> found;
  for (const Target& target : targets) {
    const auto response =
        relay_.open(exchange.caller, {target.id, "GET", "/api/compute/volumes", {{"project", project}}});
    if (response) {
      auto listed =
          BERTH_TRY(from_json<std::vector<VolumeStatus>>(BERTH_TRY(response->json().within("node ", target.id))));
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

Result<> ControllerDaemon::serve_volumes(Exchange& exchange) {
  return exchange.reply(200, to_json(BERTH_TRY(volumes(exchange))));
}

Result<> ControllerDaemon::change_volume(Exchange& exchange, const VolumeStatus& volume, const std::string& event,
                                         Query query) {
  query.emplace_back("project", volume.project);
  NodeRequest request{volume.node, exchange.method(), "/api/compute/volumes/" + percent_encode(volume.name), query};
  request.decision = BERTH_TRY(record({event, {}, volume.project, volume.name, volume.node}));
  if (exchange.method() == "PUT") request.upload = BERTH_TRY(exchange.body());
  BERTH_TRY(BERTH_TRY(relay_.open(exchange.caller, request)).json());
  // The next placement must know where the volume is.
  controller_.await<bool>([&](const auto& done) { plane().targets.refresh([done] { done(true); }, volume.node); });
  return exchange.reply_empty();
}

Result<> ControllerDaemon::serve_volume_removal(Exchange& exchange) {
  const bool force = BERTH_TRY(exchange.flag("force"));
  const VolumeStatus volume = BERTH_TRY(pick_volume(BERTH_TRY(volumes(exchange)), exchange.subject));
  // A service that is waiting for room is not on the node, which would take its volume for an orphan.
  const bool named = controller_.ask([&] {
    const auto& services = plane().state.services.all();
    return std::any_of(services.begin(), services.end(), [&volume](const auto& entry) {
      const ServiceRecord& record = entry.second;
      return !record.removing && contains(named_volumes(record.project, record.current.spec), volume_key(volume));
    });
  });
  if (named && !force)
    return fail(Status::conflict, "volume ", volume.name, " is in use; remove its service first, or force it");
  return change_volume(exchange, volume, "volume.remove", {{"force", force ? "true" : "false"}});
}

Result<> ControllerDaemon::serve_volume_import(Exchange& exchange) {
  auto volume = pick_volume(BERTH_TRY(volumes(exchange)), exchange.subject);
  if (!volume && volume.error().status != Status::not_found) return volume.error();
  if (!volume) volume = VolumeStatus{{{exchange.project_or_default(), exchange.subject}}};
  volume->node = BERTH_TRY(controller_.ask([&]() -> Result<std::string> {
    const auto& all = plane().state.targets.all();
    const std::string named = !volume->node.empty() ? volume->node : exchange.parameter("node");
    if (named.empty() && all.size() != 1) return invalid("say which node is to have the new volume, with --node");
    const Target* target = named.empty() ? &all.begin()->second : BERTH_TRY(plane().targets.find(named));
    if (target->tier == Tier::discovered)
      return invalid("node ", target->id, " is only discovered, so it is given no data");
    return target->id;
  }));
  return change_volume(exchange, *volume, "volume.import", {{"backend", exchange.parameter("backend")}});
}

Result<> ControllerDaemon::serve_volume_export(Exchange& exchange) {
  const VolumeStatus volume = BERTH_TRY(pick_volume(BERTH_TRY(volumes(exchange)), exchange.subject));
  NodeRequest request{
      volume.node, "GET", "/api/compute/volumes/" + percent_encode(volume.name), {{"project", volume.project}}};
  request.decision = BERTH_TRY(record({"volume.export", {}, volume.project, volume.name, volume.node}));
  return relay_.pass_on(exchange, request);
}

}  // namespace berth
