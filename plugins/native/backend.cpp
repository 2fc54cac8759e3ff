// The native backend: Linux containers, with no other runtime beneath.
#include <sys/statvfs.h>

#include "internal/cgroup_members.hpp"
#include "internal/failpoint.hpp"
#include "plugins/common/lasting_roots.hpp"
#include "plugins/common/mount_options.hpp"
#include "plugins/common/pause_watchdogs.hpp"
#include "plugins/native/launcher_program.hpp"
#include "plugins/native/shared_namespaces.hpp"
#include "plugins/native/volumes.hpp"
#include "support/binds.hpp"
#include "support/container/cgroups.hpp"
#include "support/container/privileges.hpp"
#include "support/container/seccomp_filter.hpp"
#include "support/files.hpp"
#include "support/helper_programs.hpp"
#include "support/launch.hpp"
#include "support/namespaces.hpp"
#include "support/process.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace berth::native {
namespace {

using namespace container;

constexpr int64_t usual_pids_limit = 4096;

struct Settings {
  std::string cgroup_parent = "berth";
  std::optional<int64_t> default_pids_limit;

  void fields(auto& field) {
    field.always("cgroup_parent", cgroup_parent);
    field.optional("default_pids_limit", default_pids_limit);
  }
};

/// Runs the launcher from its descriptor, as a keeper will.
Result<> try_launcher(const Fd& launcher, const Deadline& deadline) {
  Child child = BERTH_TRY(Child::spawn({"/proc/self/fd/3", "--version"}, {-1, -1, -1, launcher.get()}));
  const int status = BERTH_TRY(child.wait(deadline));
  return status == 0 ? Result<>() : fail(Status::unavailable, "the program ", describe_wait_status(status));
}

/// Has the launcher mount an overlay in `folder`, as it would for an instance.
Result<> try_overlay(const std::string& launcher, const std::string& folder, const Deadline& deadline) {
  BERTH_TRY(remove_tree(folder));
  BERTH_TRY(make_folders(folder));
  auto tried = run_trial({launcher, std::string(try_overlay_command), folder}, deadline);
  BERTH_TRY(remove_tree(folder));
  return tried;
}

class Native : public KeptBackend {
 public:
  static constexpr const char* manifest = R"({
    "name": "native", "version": ")" BERTH_VERSION R"(", "isolation": "container", "priority": 100,
    "services": ["keeper", "images", "archives", "network"],
    "settings_schema": {"type": "object", "properties": {
      "cgroup_parent": {"type": "string", "pattern": "^[A-Za-z0-9_][A-Za-z0-9_./-]*$"},
      "default_pids_limit": {"type": "integer", "minimum": 0, "maximum": 4194304}}}})";

  using KeptBackend::KeptBackend;
  ~Native() {
    if (cgroups_) cgroups_->tidy();
  }

  Result<Nothing> open(const Call& /*call*/, const OpenRequest& request) {
    settings_ = BERTH_TRY(host().parse<Settings>(request.settings));
    folder_ = request.folder;
    volumes_.emplace(folder_ + "/volumes");
    roots_.emplace(host(), folder_ + "/roots");
    // Here rather than in the probe, so that old instances can be listed and destroyed whatever that finds.
    cgroups_ = Cgroups::find(settings_.cgroup_parent, request.owner);
    return Nothing{};
  }

  Result<ProbeReply> probe(const Call& call, const Nothing& /*request*/) {
    if (::geteuid() != 0) return ProbeReply{.reason = "containers need root", .remedy = "run berthd as root"};
    if (!cgroups_) return ProbeReply{.reason = cgroups_.error().message, .remedy = "mount cgroups, and restart berthd"};
    if (const std::lock_guard lock(probe_mutex_); !launcher_) {
      const auto program = find_helper("berth-init");
      if (!program) return ProbeReply{.reason = program.error().message, .remedy = "reinstall the backend"};
      if (const auto tried = try_overlay(*program, folder_ + "/probe", call.deadline()); !tried) {
        struct statvfs disk {};
        const bool full =
            ::statvfs(folder_.c_str(), &disk) == 0 && (disk.f_bavail == 0 || (disk.f_files > 0 && disk.f_favail < 16));
        return ProbeReply{
            .reason = tried.error().message,
            .remedy = full ? "make room on that disk"
                           : "run as full root on Linux 5.12 or later, with data_dir on ext4, xfs or btrfs"};
      }
      BERTH_TRY(filters_.for_capabilities(BERTH_TRY(resolve_capabilities({}, {})), true));
      auto launcher = open_launcher(*program);
      if (const auto tried = launcher ? try_launcher(*launcher, call.deadline()) : launcher.error(); !tried) {
        return ProbeReply{.reason = "cannot run a protected copy of berth-init: " + tried.error().message,
                          .remedy = "let berthd execute files in memory; see vm.memfd_noexec and any security module"};
      }
      launcher_ = launcher.take();
    }
    Strings features = words(
        "working_dir user hostname domain_name streams stdin tty log_limit no_log network network_none network_host "
        "network_of hosts_file resolv_conf pid_of pid_host ipc_of ipc_host uts_host pids_limit no_default_limits "
        "oom_score_adj lasting_root read_only_root binds read_only_binds bind_propagation bind_seed tmpfs "
        "tmpfs_options shm_bytes volumes volume_subpath files cap_add cap_drop group_add devices ulimits sysctls "
        "privileged no_init no_seccomp new_privileges");
    if (cgroups_->has("memory")) features.emplace_back("memory_bytes");
    if (cgroups_->limits_swap()) features.emplace_back("swap_bytes");
    if (cgroups_->has("cpu")) features.insert(features.end(), {"cpu_millis", "cpu_shares"});
    if (cgroups_->has_cpuset()) features.emplace_back("cpuset");
    return ProbeReply{.ready = true, .features = features};
  }

  Result<Nothing> preflight(const Call& /*call*/, const StartRequest& request) {
    BERTH_TRY(confinement_for(request));
    BERTH_TRY(resolve_devices(request.devices));
    BERTH_TRY(check_bind_sources(request));
    BERTH_TRY(check_mount_options(request));
    BERTH_TRY(check_sharing(request));
    if (cgroups_) BERTH_TRY(cgroups_->check(limits_of(request)));
    return Nothing{};
  }

  Result<StartReply> start(const Call& call, const StartRequest& request) {
    BERTH_TRY(ensure_probed(call));
    const ClaimReply claim = BERTH_TRY(host().call(services::keeper_claim, {request.id}, call));
    if (!claim.fresh) return StartReply{request.id};

    Plan plan = BERTH_TRY(make_plan(call, request, claim.folder));
    CgroupLimits limits = limits_of(request);
    const int64_t usual_pids = request.no_default_limits ? 0 : usual_pids_limit;
    if (limits.pids == 0) limits.pids = settings_.default_pids_limit.value_or(usual_pids);
    if (!request.privileged) limits.devices = plan.devices;
    limits.expects_freezing = !request.volumes.empty();  // For their exports.
    CgroupEntry cgroup = BERTH_TRY(cgroups_->create(request.id, limits));
    plan.cgroup_tasks = std::move(cgroup.tasks);
    if (shares_processes(request)) plan.shared.cgroup = BERTH_TRY(cgroups_->members_of(request.id));
    SpawnRequest spawn = SpawnRequest::for_launcher(request, {"berth-init"});
    spawn.namespaces = new_namespaces(request);
    if (shares_processes(request)) spawn.argv.emplace_back(share_processes_command);
    spawn.cgroup = cgroup.folder;
    const Fd launcher = BERTH_TRY(spawn_launcher(call, services::keeper_spawn, std::move(spawn)));

    const auto briefed = brief_launcher(call, plan, launcher.get());
    // If the launcher has already given up, its reason is the better one.
    if (!briefed && briefed.error().system_code != EPIPE) return briefed.error();
    BERTH_TRY(hear_witness(launcher.get(), call.deadline()));
    BERTH_TRY(briefed);
    return StartReply{request.id};
  }

  Result<Nothing> stop(const Call& call, const StopRequest& request) {
    BERTH_TRY(thaw(request.id));
    return KeptBackend::stop(call, request);
  }

  Result<Nothing> destroy(const Call& call, const InstanceRef& instance) {
    BERTH_TRY(thaw(instance.id));
    BERTH_TRY(host().call(services::keeper_destroy, instance, call));
    if (cgroups_ && !failpoint("kept_cgroup")) BERTH_TRY(cgroups_->remove(instance.id, call.deadline()));
    return Nothing{};
  }

  Result<ListReply> list(const Call& call, const ListRequest& request) {
    ListReply reply = BERTH_TRY(host().call(services::keeper_list, request, call));
    for (ListedInstance& instance : reply.instances) {
      // Its keeper was killed. A workload with no init escapes that by changing its user.
      if (instance.exit && !instance.exit->code && cgroups_) {
        if (const auto members = cgroups_->members_of(instance.id)) kill_cgroup_members(members->get());
      }
      // A workload that survived the loss of one process, and succeeded, was not killed for memory.
      if (instance.exit && instance.exit->code.value_or(0) != 0 && cgroups_)
        instance.exit->out_of_memory = cgroups_->ran_out_of_memory(instance.id);
    }
    return reply;
  }

  Result<Nothing> exec(const Call& call, const ExecRequest& request) {
    BERTH_TRY(ensure_probed(call));
    if (cgroups_->is_frozen(request.id)) return fail(Status::conflict, "instance ", request.id, " is paused");
    // It loads while its plan is made, and exits if none comes.
    const auto launcher = spawn_exec_launcher(call, request);
    const ProcessReply running = BERTH_TRY(host().call(services::keeper_process, {request.id}, call));
    Plan plan = plan_for_exec(request, running.process);
    BERTH_TRY(confine(
        plan, BERTH_TRY(parse_as<Confinement>(BERTH_TRY(read_file(cat(running.folder, '/', confinement_file)))))));
    plan.cgroup_tasks = BERTH_TRY(cgroups_->tasks_of(request.id));
    if (!launcher) return launcher.error();
    BERTH_TRY(send_as(launcher->get(), plan, call.deadline()));
    return Nothing{};
  }

  Result<StatsReply> stats(const Call& /*call*/, const InstanceRef& instance) {
    return cgroups_ ? cgroups_->usage_of(instance.id) : cgroups_.error();
  }

  Result<PauseReply> pause(const Call& call, const PauseRequest& request) {
    if (!cgroups_) return cgroups_.error();
    BERTH_TRY(host().call(services::keeper_process, {request.id}, call));
    if (cgroups_->is_frozen(request.id)) return PauseReply{true};
    const FreezerSwitch freezer = BERTH_TRY(cgroups_->freezer_of(request.id));
    const Strings watchdog{BERTH_TRY(find_helper("berth-init")), "--thaw", freezer.thaw};
    auto frozen = watchdogs_.guard(request, {watchdog, freezer.file.get()}, call.deadline(),
                                   std::bind_front(&Cgroups::freeze, &*cgroups_, request.id));
    if (frozen && cgroup_members(BERTH_TRY(cgroups_->members_of(request.id)).get()).empty())
      frozen = fail(Status::conflict, "instance ", request.id, " is not running");
    if (frozen) return PauseReply{};
    BERTH_TRY(thaw(request.id));
    return frozen.error();
  }

  Result<PauseReply> unpause(const Call& /*call*/, const InstanceRef& instance) {
    const bool was_paused = cgroups_ && cgroups_->is_frozen(instance.id);
    BERTH_TRY(thaw(instance.id));
    return PauseReply{was_paused};
  }

  Result<VolumeListReply> volume_list(const Call& /*call*/, const VolumeListRequest& request) {
    return volumes_->list(request.sizes);
  }

  Result<Nothing> volume_remove(const Call& /*call*/, const VolumeRef& volume) {
    BERTH_TRY(volumes_->remove(volume));
    return Nothing{};
  }

  Result<Nothing> volume_import(const Call& call, const VolumeTransfer& request) {
    BERTH_TRY(volumes_->import(host(), call, request));
    return Nothing{};
  }

  Result<Nothing> volume_export(const Call& call, const VolumeTransfer& request) {
    return host().call(services::archive_pack, {BERTH_TRY(volumes_->content_of(request)), request.tar}, call);
  }

  Result<RootListReply> root_list(const Call& /*call*/, const Nothing& /*request*/) { return roots_->list(); }
  Result<Nothing> root_remove(const Call& call, const RootRef& root) { return roots_->remove(call, root); }

 private:
  /// The host sends work only after a probe has passed, but a runner that replaces another has not been probed yet.
  Result<> ensure_probed(const Call& call) {
    const ProbeReply state = BERTH_TRY(probe(call, {}));
    return state.ready ? Result<>() : fail(Status::unavailable, state.reason);
  }

  Result<> thaw(const std::string& id) {
    if (cgroups_) BERTH_TRY(cgroups_->thaw(id));
    watchdogs_.dismiss(id);
    return {};
  }

  Result<> confine(Plan& plan, const Confinement& confinement) {
    plan.confinement = confinement;
    if (confinement.filtered)
      plan.seccomp = BERTH_TRY(filters_.for_capabilities(confinement.capabilities, confinement.rare_sockets));
    return {};
  }

  Result<Plan> make_plan(const Call& call, const StartRequest& request, const std::string& folder) {
    Plan plan{request, folder};
    plan.start.streams.reset();
    BERTH_TRY(share_namespaces(host(), call, plan));
    // The launcher sets them through its own /proc. In the node's, each namespace used slows every later lookup.
    if (!request.network_host && !plan.shared.network) plan.start.sysctls.merge(usual_network_sysctls());
    plan.layers = BERTH_TRY(host().call(services::image_layers, {request.image.digest}, call)).folders;
    if (!request.lasting_root.empty()) plan.lasting_folder = BERTH_TRY(roots_->take(call, request));
    plan.cgroup_hierarchies = cgroups_->shown_hierarchies();
    plan.devices = BERTH_TRY(resolve_devices(request.devices));
    if (request.privileged) {
      const auto all = node_devices();
      plan.devices.insert(plan.devices.begin(), all.begin(), all.end());
    }
    for (const VolumeMount& volume : request.volumes)
      plan.volume_folders.push_back(BERTH_TRY(volumes_->ensure({volume.project, volume.name})));
    BERTH_TRY(confine(plan, BERTH_TRY(confinement_for(plan.start))));
    BERTH_TRY(write_file(cat(folder, '/', confinement_file), to_json(plan.confinement).text()));
    return plan;
  }

  /// Returns the socket on which the launcher waits for its plan.
  Result<Fd> spawn_launcher(const Call& call, const Operation<SpawnRequest, SpawnReply>& how, SpawnRequest spawn) {
    SocketPair sockets = BERTH_TRY(make_socket_pair());
    spawn.program = launcher_;
    spawn.descriptors.emplace_back(std::move(sockets.far));
    BERTH_TRY(host().call(how, spawn, call));
    return std::move(sockets.near);
  }

  Result<Fd> spawn_exec_launcher(const Call& call, const ExecRequest& request) {
    SpawnRequest spawn{.id = request.id,
                       .argv = {"berth-init", exec_command},
                       .reports = true,
                       .streams = request.streams,
                       .open_stdin = static_cast<bool>(request.streams.input),
                       .tty = request.tty};
    spawn.cgroup = BERTH_TRY(cgroups_->folder_of(request.id));
    return spawn_launcher(call, services::keeper_exec, std::move(spawn));
  }

  Result<> brief_launcher(const Call& call, const Plan& plan, int launcher) {
    BERTH_TRY(send_as(launcher, plan, call.deadline()));
    Go go{plan.shared.network};
    if (!go.network && !plan.start.network_host) go.network = BERTH_TRY(make_network_namespace({}));
    if (plan.start.network) BERTH_TRY(host().call(services::network_wire, {plan.start.id, go.network}, call));
    return send_as(launcher, go, call.deadline());
  }

  Settings settings_;
  std::string folder_;
  Result<Cgroups> cgroups_ = Error{};
  std::optional<Volumes> volumes_;
  std::optional<LastingRoots> roots_;
  PauseWatchdogs watchdogs_;
  SeccompFilters filters_;
  std::mutex probe_mutex_;
  SharedFd launcher_;  ///< Set by the first probe that passes.
};

}  // namespace
}  // namespace berth::native

BERTH_EXPORT_BACKEND(berth::native::Native)
