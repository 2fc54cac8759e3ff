// SPDX-License-Identifier: Apache-2.0
#include "plugins/docker/containers/containers.hpp"

#include "internal/cgroup_members.hpp"
#include "internal/container/mount_options.hpp"
#include "internal/image_config.hpp"
#include "plugins/docker/containers/held_container.hpp"
#include "plugins/docker/containers/init_socket.hpp"
#include "support/binds.hpp"
#include "support/container/privileges.hpp"
#include "support/helper_programs.hpp"
#include "support/text.hpp"

namespace berth::docker {

using namespace std::chrono_literals;

struct Containers::Attempt {
  const Call& call;
  const StartRequest& request;
  Json config;
  std::string container;  ///< As handle_of() gives it.
  bool reused = false;    ///< The container has run before, for another instance.
  bool may_have_run = false;
  bool has_other_env = false;  ///< Than the one that the container was made with.

  [[nodiscard]] std::string path() const { return "/containers/" + container; }
};

Result<StartReply> Containers::start(const Call& call, const StartRequest& request) {
  if (request.argv.empty()) return invalid("argv is empty");
  StartReply reply{owner.container(request.id)};
  if (!BERTH_TRY(files.claim(request.id))) return reply;
  Attempt attempt{call, request};
  if (const auto launched = launch(attempt); !launched) {
    // So that `list` can say so even if the engine has gone.
    if (!attempt.may_have_run)
      (void)files.report(request.id, cat("failed ", exit_launch_failed, ' ', printable(launched.error().message)));
    return launched.error();
  }
  if (const auto listed = local ? std::nullopt : look_up(request.id, call.deadline()).value_or({}))
    std::tie(reply.address, reply.ports) = std::tie(listed->address, listed->ports);
  return reply;
}

Result<Provisions> Containers::provide(const Call& call, const StartRequest& request) {
  BERTH_TRY(check_request(request));
  Provisions provisions{.image = BERTH_TRY(images.find(call, request.image.digest)), .local = local};
  for (const std::string& lender : {request.network_of, request.pid_of, request.ipc_of}) {
    if (lender.empty() || provisions.lenders.contains(lender)) continue;
    const Json found = BERTH_TRY(inspect(lender, call.deadline()).within("cannot share a namespace"));
    if (!found["State"]["Running"].boolean())
      return fail(Status::conflict, "cannot share a namespace: instance ", lender, " is not running");
    provisions.lenders[lender] = found["Id"].string();
  }
  if (!local) return provisions;
  provisions.own_files = BERTH_TRY(files.provide(request, BERTH_TRY(find_helper("berth-docker-init"))));
  if (request.privileged) provisions.lacking_capabilities = container::lacking_capabilities();
  for (const Bind& bind : container::all_binds(request)) BERTH_TRY(make_bind_source(bind));
  return provisions;
}

// The engine fills only volumes, and does so when it makes a container. This one is never started. It has the
// instance's name and label, so that `destroy` finds it after a crash.
Result<> Containers::seed_binds(const StartRequest& request, const std::string& image, const Deadline& deadline) {
  std::vector<Bind> empty;
  Turn turn;
  for (const Bind& bind : container::all_binds(request)) {
    if (!bind.seed) continue;
    if (!turn) turn = BERTH_TRY(lock_within(seeding_, deadline));
    if (const auto names = list_folder(bind.source); names && names->empty()) empty.push_back(bind);
  }
  if (empty.empty()) return {};
  const Json config = seeding_config(owner, request.id, image, empty);
  const auto made =
      engine.call({"POST", "/containers/create", {{"name", owner.container(request.id)}}, config}, deadline);
  // create() finds out whose container has the name.
  if (!made) return forgiving(Status::conflict, made).within("cannot fill ", printable(empty.front().source));
  return remove_container(engine, (*made)["Id"].string(), deadline);
}

Result<> Containers::create(Attempt& attempt) {
  const StartRequest& request = attempt.request;
  const Deadline deadline = attempt.call.deadline();
  const auto ask = [&] {
    return engine.call({"POST", "/containers/create", {{"name", owner.container(request.id)}}, attempt.config},
                       deadline);
  };
  const auto seeding = BERTH_TRY(volumes.ensure(request.volumes, deadline));
  auto made = ask();
  if (!made && made.error().status == Status::not_found) {
    // Someone has just removed the image.
    attempt.config.put("Image", BERTH_TRY(images.find(attempt.call, request.image.digest)).id);
    made = ask();
  }
  if (!made && made.error().status == Status::conflict) {
    // It is ours if a crash lost this node's memory of having made it.
    if (auto found = inspect(request.id, deadline)) made = std::move(found);
    attempt.may_have_run = made && (*made)["State"]["Status"].string() != "created";
  }
  if (!made) return made.error().within("cannot create the container");
  if (request.lasting_root.empty()) attempt.container = (*made)["Id"].string();
  for (const Json& warning : (*made)["Warnings"])
    host.log(LogLevel::warning, cat("instance ", request.id, ": ", warning.string()));
  return {};
}

Result<> Containers::launch(Attempt& attempt) {
  const StartRequest& request = attempt.request;
  const Deadline deadline = attempt.call.deadline();
  const std::string& root = request.lasting_root;
  BERTH_TRY(files.report(request.id, "boot " + boot_id()));
  std::shared_ptr<const container::RootHold> root_hold;
  if (!root.empty()) {
    root_hold = BERTH_TRY(roots.holds.take(root, container::RootUse::start, deadline));
    BERTH_TRY(roots.claim(root, request.id));
  }
  const Provisions provisions = BERTH_TRY(provide(attempt.call, request));
  const auto hold = BERTH_TRY(networks.ensure(request.networks, deadline));
  attempt.config = container_config(owner, request, provisions);
  attempt.container = owner.container(request.id);
  if (!root.empty()) {
    // First, since a half-imported volume is removed, and the root's container with it.
    BERTH_TRY(volumes.ensure(request.volumes, deadline));
    const Json kept = BERTH_TRY(roots.hand_over(root, request.id, attempt.config, deadline));
    attempt.reused = !kept.is_null();
    if (attempt.reused) BERTH_TRY(renew(attempt, kept));
  }
  if (!attempt.reused) {
    BERTH_TRY(seed_binds(request, provisions.image.id, deadline));
    BERTH_TRY(create(attempt));
  }
  if (attempt.may_have_run) return files.report(request.id, "executing");
  const bool had_draft =
      !root.empty() && !attempt.reused && BERTH_TRY(root_files.carry_draft_over(request, attempt.container, deadline));
  BERTH_TRY(networks.join(attempt.container, request.networks, attempt.reused, deadline));
  if (request.streams)
    BERTH_TRY(sessions.attach({attempt.container, request.tty.has_value()}, *request.streams, deadline));
  BERTH_TRY(local ? start_through_init(attempt) : start_directly(attempt));
  // If this fails, the root's next start or its removal does it.
  if (had_draft) (void)remove_container(engine, owner.draft_of(root), deadline);
  return {};
}

Result<> Containers::renew(Attempt& attempt, const Json& inspected) {
  attempt.has_other_env = !has_environment(inspected, attempt.request.env);
  // The engine puts this character in place of bytes that are not UTF-8.
  const bool was_mended = join(strings_of(inspected["Config"]["Env"])).find("\uFFFD") != std::string::npos;
  if (attempt.has_other_env && !local && !was_mended)
    return fail(Status::unsupported, "a remote engine cannot change the environment of a container that has run");
  return set_limits(inspected, attempt.container, attempt.request, attempt.call.deadline());
}

Result<> Containers::set_limits(const Json& inspected, const std::string& container, const Sandbox& limits,
                                const Deadline& deadline) {
  Json changes = limit_changes(inspected, limits);
  if (limits.cpuset.empty() && !inspected["HostConfig"]["CpusetCpus"].string().empty()) {
    const int64_t processors = BERTH_TRY(engine.call({"GET", "/info"}, deadline))["NCPU"].integer();
    changes.put("CpusetCpus", cat("0-", processors - 1));
  }
  if (!changes.is_null())
    BERTH_TRY(engine.call({"POST", cat("/containers/", container, "/update"), {}, changes}, deadline));
  return {};
}

Result<> Containers::update(const UpdateRequest& request, const Deadline& deadline) {
  const Json found = BERTH_TRY(inspect_running(request.id, deadline));
  return set_limits(found, handle_of(found),
                    {.memory_bytes = request.memory_bytes,
                     .cpu_millis = request.cpu_millis,
                     .pids_limit = request.pids_limit,
                     .cpuset = request.cpuset,
                     .cpu_shares = request.cpu_shares,
                     .swap_bytes = request.swap_bytes},
                    deadline);
}

// The engine's own answer needs its `ps`, and is in the numbers of its own PID namespace.
Result<ProcessesReply> Containers::processes(const std::string& id, const Deadline& deadline) {
  const std::string container = BERTH_TRY(inspect_running(id, deadline))["Id"].string();
  std::set<pid_t> members;
  for (const std::string& name : BERTH_TRY(list_folder("/proc"))) {
    const auto pid = parse_integer<pid_t>(name);
    if (pid && read_file(cat("/proc/", name, "/cgroup")).value_or("").find(container) != std::string::npos)
      members.insert(*pid);
  }
  if (members.empty()) return fail(Status::conflict, "the node sees no process of instance ", id);
  return ProcessesReply{oldest_first(members)};
}

Result<Json> Containers::inspect_running(const std::string& id, const Deadline& deadline) {
  Json found = BERTH_TRY(inspect(id, deadline));
  if (!found["State"]["Running"].boolean()) return fail(Status::conflict, "instance ", id, " is not running");
  return found;
}

Result<> Containers::start_directly(Attempt& attempt) {
  const StartRequest& request = attempt.request;
  const Deadline deadline = attempt.call.deadline();
  BERTH_TRY(files.report(request.id, "executing"));
  attempt.may_have_run = true;
  const auto started = engine.call({"POST", attempt.path() + "/start"}, deadline);
  if (started && request.tty) resize(engine, attempt.path(), *request.tty, deadline);
  if (started) return {};
  if (!attempt.reused) return started.error();
  // Only now can the error in the engine's record be told from an earlier run's.
  const Json found = inspect(request.id, deadline).value_or({});
  if (const auto code = code_of_refusal(found, started.error()))
    (void)files.report(request.id, cat("failed ", *code, ' ', started.error().message));
  return started.error();
}

Result<> Containers::start_through_init(Attempt& attempt) {
  const StartRequest& request = attempt.request;
  const Deadline deadline = attempt.call.deadline();
  const auto init = BERTH_TRY(InitSocket::open(cat(files.sockets_of(request.id), '/', start_socket)));
  BERTH_TRY(engine.call({"POST", attempt.path() + "/start"}, deadline));
  while (!Deadline::in(500ms, deadline.cancel_fd).wait(init->arrival())) {
    BERTH_TRY(deadline.pause({}));
    const Json state = BERTH_TRY(inspect(request.id, deadline))["State"];
    if (!state["Running"].boolean())
      return fail(Status::failed, "berth's init ended in the container with code ", state["ExitCode"].integer());
  }
  const Hello hello = BERTH_TRY(init->meet(deadline));
  if (request.network)
    BERTH_TRY(host.call(services::network_wire, {request.id, hello.network_namespace}, attempt.call));
  BERTH_TRY(complete({request, hello, mount_targets(attempt.config), !attempt.reused}));
  // What the workload syncs is of no use unless the engine still has the container after a power cut.
  if (!request.lasting_root.empty() && !attempt.reused) BERTH_TRY(engine.flush(".", deadline));
  Go go{BERTH_TRY(files.open_reports(request.id)), request.tty, request.no_init,
        has_subpaths(request) ? request.working_dir : ""};
  if (attempt.has_other_env) go.env = request.env;
  attempt.may_have_run = true;
  BERTH_TRY(init->release(go, deadline));
  return init->await_execution(deadline);
}

Result<Json> Containers::inspect(const std::string& id, const Deadline& deadline) {
  const Error absent = fail(Status::not_found, "there is no instance ", printable(id));
  if (!is_instance_id(id)) return absent;
  auto found = engine.call({"GET", cat("/containers/", owner.container(id), "/json")}, deadline);
  BERTH_TRY(forgiving(Status::not_found, found));
  if (!found || !owner.owns((*found)["Config"]["Labels"])) return absent;
  return found;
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
  const char* message = reports.withdrawn ? "the instance was stopped while the engine may have been starting it"
                                          : "the instance's container was removed from the engine";
  return ListedInstance{.id = id, .state = Phase::exited, .exit = ExitRecord{.message = message}};
}

Result<ListReply> Containers::list(const Strings& ids, const Deadline& deadline) {
  ListReply reply{.complete = true};
  std::set<std::string> doubtful(ids.begin(), ids.end());
  if (ids.empty()) {
    for (const std::string& id : BERTH_TRY(files.ids())) doubtful.insert(id);
    for (const Json& container : BERTH_TRY(engine.containers({{"label", {owner.label_filter()}}}, deadline))) {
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
  const std::string failure = cat("failed ", exit_launch_failed, " the instance was stopped before it started");
  if (inspected["State"]["Status"].string() == "created") {
    // Without force, the engine removes it only if the request has not come.
    const auto removed = engine.call({"DELETE", "/containers/" + handle_of(inspected), {{"v", "1"}}}, deadline);
    BERTH_TRY(forgiving(Status::conflict, removed));
    if (removed) BERTH_TRY(files.report(id, failure));
    return static_cast<bool>(removed);
  }
  const StartReports reports = files.reports_of(id);
  if (inspected["State"]["Running"].boolean() || describe(id, inspected, reports).state != Phase::starting)
    return false;
  BERTH_TRY(roots.take_back(id, deadline));
  BERTH_TRY(files.report(id, reports.executing ? "withdrawn" : failure));
  return true;
}

Result<> Containers::stop(const StopRequest& request, const Deadline& deadline) {
  const auto found = inspect(request.id, deadline);
  if (!found && is_instance_id(request.id) && exists(files.folder_of(request.id)))
    return forgiving(Status::not_found, found);
  if (!found) return found.error();
  BERTH_TRY(pauses.end(request.id, *found, deadline));
  if (BERTH_TRY(withdraw(request.id, *found, deadline))) return {};
  const auto killed = engine.call(
      {"POST", cat("/containers/", handle_of(*found), "/kill"), {{"signal", cat(request.signal)}}}, deadline);
  if (killed || contains(std::array{Status::conflict, Status::not_found}, killed.error().status)) return {};
  return killed.error();
}

Result<> Containers::destroy(const std::string& id, const Deadline& deadline) {
  if (auto tombstone = files.spend(id); !tombstone && tombstone.error().status == Status::invalid) return tombstone;
  const auto found = inspect(id, deadline);
  BERTH_TRY(forgiving(Status::not_found, found));
  BERTH_TRY(pauses.end(id, found ? *found : Json(), deadline));
  if (found) {
    const bool kept = is_root(*found) && holds_files((*found)["State"]["Status"].string());
    BERTH_TRY(kept ? roots.take_back(id, deadline) : remove_container(engine, handle_of(*found), deadline));
    if (kept) roots.let_go(id, *found);
  }
  if (!local) (void)networks.tidy(deadline);
  return files.remove_all(id);
}

Result<PauseReply> Containers::pause(const PauseRequest& request, const Deadline& deadline) {
  return pauses.begin(request, BERTH_TRY(inspect(request.id, deadline)), deadline);
}

Result<PauseReply> Containers::unpause(const std::string& id, const Deadline& deadline) {
  auto found = inspect(id, deadline);
  BERTH_TRY(forgiving(Status::not_found, found));
  return pauses.end(id, found.value_or({}), deadline);
}

Result<StreamTarget> Containers::target_of(const std::string& id, bool running, const Deadline& deadline) {
  const Json found = BERTH_TRY(running ? inspect_running(id, deadline) : inspect(id, deadline));
  return StreamTarget{handle_of(found), found["Config"]["Tty"].boolean(),
                      runs_our_init(found) ? files.sockets_of(id) : "", keeps_log(found),
                      files.reports_of(id).earlier.value_or(EarlierRun{}).log_end_ns};
}

Result<> Containers::tidy(const Deadline& deadline) {
  const Strings labels{owner.label_filter()};
  for (const Json& container : BERTH_TRY(engine.containers({{"label", labels}, {"status", {"created"}}}, deadline))) {
    const std::string id = owner.instance_in(container);
    if (id.empty() || !files.is_spent(id)) continue;
    // Since the listing it may have been started, and have passed to the next instance of its root.
    const auto found = inspect(id, deadline);
    BERTH_TRY(forgiving(Status::not_found, found));
    if (found && (*found)["State"]["Status"].string() == "created")
      BERTH_TRY(remove_container(engine, handle_of(*found), deadline));
  }
  return {};
}

}  // namespace berth::docker
