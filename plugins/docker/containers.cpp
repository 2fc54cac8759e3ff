#include "plugins/docker/containers.hpp"

#include "support/launch.hpp"
#include "support/text.hpp"

namespace berth::docker {

Result<Json> Containers::inspect(const std::string& id, const Deadline& deadline) {
  const Error absent = fail(Status::not_found, "there is no instance ", printable(id));
  if (!is_instance_id(id)) return absent;
  auto found = engine.call({"GET", cat("/containers/", owner.container(id), "/json")}, deadline);
  BERTH_TRY(forgiving(Status::not_found, found));
  if (!found || !owner.owns((*found)["Config"]["Labels"])) return absent;
  return found;
}

Result<Json> Containers::list_own(const Deadline& deadline, const Strings& statuses) {
  std::map<std::string, Strings> wanted{{"label", {owner.label_filter()}}};
  if (!statuses.empty()) wanted["status"] = statuses;
  return engine.call({"GET", "/containers/json", {{"all", "1"}, {"filters", filters(wanted)}}}, deadline);
}

Result<std::optional<ListedInstance>> Containers::look_up(const std::string& id, const Deadline& deadline) {
  if (!is_instance_id(id)) return std::nullopt;
  if (const auto failure = files.reports_of(id).failure)
    return ListedInstance{.id = id, .state = Phase::exited, .exit = failure};
  const auto found = inspect(id, deadline);
  BERTH_TRY(forgiving(Status::not_found, found));
  // Read after the engine's answer, so that they hold all that was reported before the container ended.
  const StartReports reports = files.reports_of(id);
  if (found) return describe(id, *found, reports);
  if (!reports.executing) return std::nullopt;
  const char* message = reports.withdrawn ? "it was stopped while the engine may have been starting it"
                                          : "its container was removed from the engine";
  return ListedInstance{.id = id, .state = Phase::exited, .exit = ExitRecord{.message = message}};
}

Result<ListReply> Containers::list(const Strings& ids, const Deadline& deadline) {
  ListReply reply{.complete = true};
  std::set<std::string> doubtful(ids.begin(), ids.end());
  if (ids.empty()) {
    for (const std::string& id : BERTH_TRY(files.ids())) doubtful.insert(id);
    const Json containers = BERTH_TRY(list_own(deadline));
    for (const Json& container : containers) {
      const std::string id = owner.instance_in(container);
      if (id.empty()) continue;
      // One request serves for those that are simply running on berth's network.
      const bool plain = local && container["State"].string() == "running" && files.reports_of(id).executing;
      if (plain) reply.instances.push_back({.id = id, .state = Phase::running});
      if (plain) doubtful.erase(id);
      if (!plain) doubtful.insert(id);
    }
  }
  for (const std::string& id : doubtful) {
    if (auto instance = BERTH_TRY(look_up(id, deadline))) reply.instances.push_back(std::move(*instance));
  }
  return reply;
}

Result<bool> Containers::withdraw(const std::string& id, const Json& inspected, const Deadline& deadline) {
  const std::string failure = cat("failed ", exit_launch_failed, " it was stopped before it started");
  if (inspected["State"]["Status"].string() == "created") {
    // Without force, the engine removes it only if the request has not come.
    const auto removed = engine.call({"DELETE", "/containers/" + inspected["Id"].string(), {{"v", "1"}}}, deadline);
    BERTH_TRY(forgiving(Status::conflict, removed));
    if (removed) BERTH_TRY(files.report(id, failure));
    return static_cast<bool>(removed);
  }
  const StartReports reports = files.reports_of(id);
  if (inspected["State"]["Running"].boolean() || describe(id, inspected, reports).state != Phase::starting)
    return false;
  BERTH_TRY(roots.take_back(id, inspected["Id"].string(), deadline));
  BERTH_TRY(files.report(id, reports.executing ? "withdrawn" : failure));
  return true;
}

Result<> Containers::stop(const StopRequest& request, const Deadline& deadline) {
  const auto found = inspect(request.id, deadline);
  if (!found)
    return found.error().status == Status::not_found && is_instance_id(request.id) &&
                   exists(files.folder_of(request.id))
               ? Result<>()
               : found.error();
  if (BERTH_TRY(withdraw(request.id, *found, deadline))) return {};
  const auto killed = engine.call(
      {"POST", cat("/containers/", handle_of(*found), "/kill"), {{"signal", cat(request.signal)}}}, deadline);
  if (killed || contains(std::array{Status::conflict, Status::not_found}, killed.error().status)) return {};
  return killed.error();
}

Result<> Containers::destroy(const std::string& id, const Deadline& deadline) {
  if (auto spent = files.spend(id); !spent && spent.error().status == Status::invalid) return spent;
  const auto found = inspect(id, deadline);
  BERTH_TRY(forgiving(Status::not_found, found));
  if (found) {
    const std::string& container = (*found)["Id"].string();
    const bool kept = is_root(*found) && holds_files((*found)["State"]["Status"].string());
    BERTH_TRY(kept ? roots.take_back(id, container, deadline) : remove_container(engine, container, deadline));
  }
  if (!local) (void)networks.tidy(deadline);
  return files.remove_all(id);
}

Result<StreamTarget> Containers::target_of(const std::string& id, bool running, const Deadline& deadline) {
  const Json found = BERTH_TRY(inspect(id, deadline));
  if (running && !found["State"]["Running"].boolean())
    return fail(Status::conflict, "instance ", id, " is not running");
  return StreamTarget{handle_of(found), found["Config"]["Tty"].boolean(),
                      runs_our_init(found) ? files.sockets_of(id) : "", keeps_log(found),
                      files.reports_of(id).earlier.value_or(EarlierRun{}).log_end_ns};
}

Result<> Containers::tidy(const Deadline& deadline) {
  const Json containers = BERTH_TRY(list_own(deadline, {"created"}));
  for (const Json& container : containers) {
    const std::string id = owner.instance_in(container);
    if (!id.empty() && files.is_spent(id)) BERTH_TRY(remove_container(engine, container["Id"].string(), deadline));
  }
  return {};
}

}  // namespace berth::docker
