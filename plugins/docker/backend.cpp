// SPDX-License-Identifier: Apache-2.0
// The Docker backend: containers on a Docker engine, through its API.

#include <atomic>

#include "plugins/docker/containers/containers.hpp"
#include "plugins/docker/engine/probe.hpp"
#include "support/binds.hpp"
#include "support/container/privileges.hpp"
#include "support/helper_programs.hpp"
#include "support/text.hpp"

namespace berth::docker {
namespace {

using namespace std::chrono_literals;

struct Settings : EngineSettings {
  std::optional<bool> local;
  std::string secrets_dir = "/dev/shm";

  void fields(auto& field) {
    EngineSettings::fields(field);
    field.optional("local", local);
    field.always("secrets_dir", secrets_dir);
  }
};

/// In the order in which they need each other.
struct Parts {
  Parts(Host host, const OpenRequest& request, const Settings& settings, EngineAddress address, Flag closing)
      : local(settings.local.value_or(!address.socket.empty())),
        owner{request.owner},
        engine(std::move(address), local),
        files(request.folder, cat(settings.secrets_dir, '/', owner.container(""))),
        images(host, engine, owner, request.folder),
        volumes(host, engine, images, owner, request.folder + "/volumes", local),
        networks(engine, owner),
        sessions(host, engine, background),
        roots(host, engine, owner, files, local),
        root_files({engine, owner, files, images, volumes, roots, request.folder, local}),
        pauses(engine, settings),
        containers({host, engine, owner, files, images, volumes, networks, sessions, roots, root_files, pauses, local}),
        background(std::move(closing)) {}

  bool local;
  Owner owner;
  Engine engine;
  InstanceFiles files;
  Images images;
  Volumes volumes;
  Networks networks;
  Sessions sessions;
  Roots roots;
  RootFiles root_files;
  Pauses pauses;
  Containers containers;
  std::once_flag listening;
  std::atomic<bool> tidying = false;
  Background background;  ///< Last, so that its threads end first.
};

/// Tells the host of each container's end, and of each loss and return of the engine, until the deadline is cancelled.
/// `created` hears of each new container's instance, and gets an empty id when some may have been missed.
void relay_events(const Host& host, Engine& engine, const Owner& owner, const Deadline& until,
                  const std::function<void(const std::string&)>& created) {
  const std::string wanted =
      filters({{"type", {"container"}}, {"event", {"create", "die"}}, {"label", {owner.label_filter()}}});
  const auto relay = [&](const Json& event) {
    // API 1.52 has no `status` or `id` beside this.
    const Json& attributes = event["Actor"]["Attributes"];
    const std::string id = owner.instance_of(attributes, attributes["name"].string());
    if (event["Action"].string() == "create") {
      created(id);
    } else if (!id.empty()) {
      (void)host.call(services::changed, {id});
    }
    return Result<>();
  };
  for (auto pause = 0ms; until.pause(pause); pause = std::clamp(pause * 2, 100ms, 2000ms)) {
    const auto opened = Deadline::Clock::now();
    const Deadline soon = Deadline::in(10s, until.cancel_fd);
    const auto answer = engine.negotiate(soon) ? engine.open({"GET", "/events", {{"filters", wanted}}}, soon) : Error{};
    if (!answer) continue;
    answer->connection->set_deadline(until);
    (void)host.call(services::changed, {});  // For what happened while nobody listened.
    created({});
    const auto ended = read_json_lines(*answer->body, relay);
    if (!ended && ended.error().status == Status::cancelled) return;
    (void)host.call(services::changed, {});
    if (Deadline::Clock::now() - opened > 2s) pause = 0ms;
  }
}

Result<Nothing> done(const Result<>& outcome) { return outcome ? Result<Nothing>(Nothing{}) : outcome.error(); }

class Docker : public Backend {
 public:
  static constexpr const char* manifest = R"({
    "name": "docker", "version": ")" BERTH_VERSION R"(", "isolation": "container", "priority": 50,
    "hosting": "daemon", "stall_timeout_ms": 0,
    "services": ["events", "images", "archives", "network"],
    "settings_schema": {"type": "object", "properties": {
      "host": {"type": "string", "pattern": "^unix:///|^tcp://"},
      "tls": {"type": "object", "dependencies": {"cert": ["key"], "key": ["cert"]}, "properties": {
        "ca": {"type": "string"}, "cert": {"type": "string"}, "key": {"type": "string"}}},
      "local": {"type": "boolean"},
      "secrets_dir": {"type": "string", "pattern": "^/"}}}})";

  using Backend::Backend;

  Result<Nothing> open(const Call& /*call*/, const OpenRequest& request) {
    const Settings settings = BERTH_TRY(host().parse<Settings>(request.settings));
    const EngineAddress address = BERTH_TRY(settings.address());
    if (!address.url.secure && address.socket.empty() && !address.url.is_loopback())
      return invalid("plain TCP would show every secret to the network; set tls for ", settings.host);
    parts_ = std::make_unique<Parts>(host(), request, settings, address, BERTH_TRY(Flag::create()));
    BERTH_TRY(parts_->files.open());
    return done(parts_->volumes.open());
  }

  Result<ProbeReply> probe(const Call& call, const Nothing& /*request*/) {
    if (const auto init = find_helper("berth-docker-init"); parts_->local && !init)
      return ProbeReply{.reason = init.error().message, .remedy = "reinstall the backend"};
    const auto version = parts_->engine.negotiate(call.deadline());
    const auto info = version ? parts_->engine.call({"GET", "/info"}, call.deadline()) : version.error();
    if (!info) return explain_absence(parts_->engine.address(), info.error());
    listen();
    tidy_soon();
    return judge_engine(*info, parts_->local);
  }

  Result<PrepareReply> prepare(const Call& call, const PrepareRequest& request) {
    return parts_->images.prepare(call, request);
  }

  Result<Nothing> preflight(const Call& /*call*/, const StartRequest& request) {
    BERTH_TRY(check_request(request));
    if (!parts_->local) return Nothing{};
    BERTH_TRY(container::confinement_for(request));
    BERTH_TRY(container::resolve_devices(request.devices));
    return done(check_bind_sources(request));
  }

  Result<StartReply> start(const Call& call, const StartRequest& request) {
    listen();
    return parts_->containers.start(call, request);
  }

  Result<Nothing> stop(const Call& call, const StopRequest& request) {
    return done(parts_->containers.stop(request, call.deadline()));
  }

  Result<Nothing> destroy(const Call& call, const InstanceRef& instance) {
    return done(parts_->containers.destroy(instance.id, call.deadline()));
  }

  Result<ListReply> list(const Call& call, const ListRequest& request) {
    return parts_->containers.list(request.ids, call.deadline());
  }

  Result<Nothing> attach(const Call& call, const AttachRequest& request) {
    const StreamTarget target = BERTH_TRY(parts_->containers.target_of(request.id, true, call.deadline()));
    return done(parts_->sessions.attach(target, request.streams, call.deadline()));
  }

  Result<Nothing> exec(const Call& call, const ExecRequest& request) {
    const StreamTarget target = BERTH_TRY(parts_->containers.target_of(request.id, true, call.deadline()));
    return done(parts_->sessions.exec(target, request, call.deadline()));
  }

  Result<Nothing> logs(const Call& call, const LogsRequest& request) {
    const StreamTarget target = BERTH_TRY(parts_->containers.target_of(request.id, false, call.deadline()));
    return done(parts_->sessions.logs(target, request, call.deadline()));
  }

  Result<StatsReply> stats(const Call& call, const InstanceRef& instance) {
    const StreamTarget target = BERTH_TRY(parts_->containers.target_of(instance.id, true, call.deadline()));
    const Ask ask{"GET", cat("/containers/", target.container, "/stats"), {{"stream", "0"}, {"one-shot", "1"}}};
    const Json used = BERTH_TRY(parts_->engine.call(ask, call.deadline()));
    const Json& memory = used["memory_stats"];
    StatsReply reply{memory["usage"].integer() - memory["stats"]["inactive_file"].integer(),
                     used["cpu_stats"]["cpu_usage"]["total_usage"].integer(), used["pids_stats"]["current"].integer()};
    for (const Json& disk : used["blkio_stats"]["io_service_bytes_recursive"]) {
      if (lower(disk["op"].string()) == "read") reply.read_bytes += disk["value"].integer();
      if (lower(disk["op"].string()) == "write") reply.written_bytes += disk["value"].integer();
    }
    return reply;
  }

  Result<ProcessesReply> processes(const Call& call, const InstanceRef& instance) {
    return parts_->containers.processes(instance.id, call.deadline());
  }

  Result<Nothing> update(const Call& call, const UpdateRequest& request) {
    return done(parts_->containers.update(request, call.deadline()));
  }

  Result<PauseReply> pause(const Call& call, const PauseRequest& request) {
    return parts_->containers.pause(request, call.deadline());
  }

  Result<PauseReply> unpause(const Call& call, const InstanceRef& instance) {
    return parts_->containers.unpause(instance.id, call.deadline());
  }

  Result<VolumeListReply> volume_list(const Call& call, const VolumeListRequest& request) {
    return parts_->volumes.list(request.sizes, call.deadline());
  }

  Result<Nothing> volume_remove(const Call& call, const VolumeRef& volume) {
    return done(parts_->volumes.remove(volume, call.deadline()));
  }

  Result<Nothing> volume_import(const Call& call, const VolumeTransfer& transfer) {
    return done(parts_->volumes.import_tar(call, transfer));
  }

  Result<Nothing> volume_export(const Call& call, const VolumeTransfer& transfer) {
    return done(parts_->volumes.export_tar(call, transfer));
  }

  Result<RootListReply> root_list(const Call& call, const Nothing& /*request*/) {
    return parts_->roots.list(call.deadline());
  }

  Result<Nothing> root_remove(const Call& call, const RootRef& root) {
    return done(parts_->roots.remove(root.root, call.deadline()));
  }

  Result<FileStatus> root_stat(const Call& call, const RootPath& request) {
    return parts_->root_files.stat(call, request);
  }

  Result<Nothing> root_read(const Call& call, const RootRead& request) {
    return done(parts_->root_files.read(call, request));
  }

  Result<Nothing> root_write(const Call& call, const RootWrite& request) {
    return done(parts_->root_files.write(call, request));
  }

  Result<RootChangesReply> root_changes(const Call& call, const RootAccess& request) {
    return parts_->root_files.changes(call, request);
  }

  Result<Nothing> root_diff(const Call& call, const RootDiff& request) {
    return done(parts_->root_files.diff(call, request));
  }

 private:
  /// Only once there has been an engine, so that a node without one has no thread for it.
  void listen() {
    std::call_once(parts_->listening, [&parts = *parts_, host = host()] {
      const auto drop_if_late = [&parts](const std::string& id) {
        if (!id.empty() && !(is_instance_id(id) && parts.files.is_spent(id))) return;
        parts.background.run(nullptr, [&parts] { (void)parts.containers.tidy(parts.background.within(60s)); });
      };
      parts.background.run(nullptr, [&parts, host, drop_if_late] {
        relay_events(host, parts.engine, parts.owner, parts.background.until_closed(), drop_if_late);
      });
    });
  }

  void tidy_soon() {
    if (parts_->tidying.exchange(true)) return;
    parts_->background.run(nullptr, [&parts = *parts_] {
      const Deadline deadline = parts.background.within(60s);
      (void)parts.containers.tidy(deadline);
      (void)parts.images.tidy(deadline);
      if (!parts.local) (void)parts.networks.tidy(deadline);
      parts.tidying = false;
    });
  }

  std::unique_ptr<Parts> parts_;
};

}  // namespace
}  // namespace berth::docker

BERTH_EXPORT_BACKEND(berth::docker::Docker)
