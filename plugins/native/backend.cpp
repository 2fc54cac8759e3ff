// SPDX-License-Identifier: Apache-2.0
// The native backend: Linux containers, with no other runtime beneath.
#include <sys/statvfs.h>

#include "internal/container/shared_namespaces.hpp"
#include "plugins/common/plan.hpp"
#include "plugins/native/launcher_program.hpp"
#include "support/container/apparmor.hpp"
#include "support/container/container_backend.hpp"
#include "support/container/privileges.hpp"
#include "support/container/seccomp_filter.hpp"
#include "support/files.hpp"
#include "support/helper_programs.hpp"
#include "support/journal.hpp"
#include "support/launch.hpp"
#include "support/namespaces.hpp"
#include "support/process.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace berth::native {
namespace {

using namespace container;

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

class Native : public ContainerBackend {
 public:
  static constexpr const char* manifest = R"({
    "name": "native", "version": ")" BERTH_VERSION R"(", "isolation": "container", "priority": 100,
    "hosting": "daemon", "stall_timeout_ms": 0,
    "services": ["keeper", "images", "archives", "network"],
    "settings_schema": {"type": "object", "properties": {
      "cgroup_parent": {"type": "string", "pattern": "^[A-Za-z0-9_][A-Za-z0-9_./-]*$"},
      "default_pids_limit": {"type": "integer", "minimum": 0, "maximum": 4194304}}}})";

  explicit Native(Host host) : ContainerBackend(host, "berth-init") {}

  Result<ProbeReply> probe(const Call& call, const Nothing& /*request*/) {
    if (const auto unfit = unfit_machine()) return *unfit;
    if (const std::lock_guard lock(probe_mutex_); !launcher_) {
      const auto program = find_helper("berth-init");
      if (!program) return ProbeReply{.reason = program.error().message, .remedy = "reinstall the backend"};
      if (const auto tried = try_overlay(*program, folder() + "/probe", call.deadline()); !tried) {
        struct statvfs disk {};
        const bool full =
            ::statvfs(folder().c_str(), &disk) == 0 && (disk.f_bavail == 0 || (disk.f_files > 0 && disk.f_favail < 16));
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
        "network_of hosts_file resolv_conf pid_of pid_host ipc_of ipc_host uts_host "
        "oom_score_adj lasting_root read_only_root binds read_only_binds bind_propagation bind_seed tmpfs "
        "tmpfs_options shm_bytes volumes volume_subpath files cap_add cap_drop group_add devices ulimits sysctls "
        "device_rules privileged no_init no_seccomp new_privileges");
    std::ranges::copy(limit_features(), std::back_inserter(features));
    if (has_apparmor()) features.emplace_back("apparmor_profile");
    if (has_journal()) features.emplace_back("journal");
    return ProbeReply{.ready = true, .features = features};
  }

  Result<StartReply> start(const Call& call, const StartRequest& request) {
    BERTH_TRY(ensure_probed(call));
    const ClaimReply claim = BERTH_TRY(host().call(services::keeper_claim, {request.id}, call));
    if (!claim.fresh) return StartReply{request.id};

    Plan plan = BERTH_TRY(make_plan(call, request, claim.folder));
    CgroupEntry cgroup = BERTH_TRY(create_cgroup(plan, true));
    plan.cgroup_tasks = std::move(cgroup.tasks);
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

  Result<Nothing> exec(const Call& call, const ExecRequest& request) {
    BERTH_TRY(ensure_probed(call));
    if (cgroups()->is_frozen(request.id)) return fail(Status::conflict, "instance ", request.id, " is paused");
    // It loads while its plan is made, and exits if none comes.
    const auto launcher = spawn_exec_launcher(call, request);
    const ProcessReply running = BERTH_TRY(host().call(services::keeper_process, {request.id}, call));
    Plan plan = plan_for_exec(request, running.process);
    plan.confinement =
        BERTH_TRY(parse_as<Confinement>(BERTH_TRY(read_file(cat(running.folder, '/', confinement_file)))));
    BERTH_TRY(add_filter(plan));
    plan.cgroup_tasks = BERTH_TRY(cgroups()->tasks_of(request.id));
    if (!launcher) return launcher.error();
    BERTH_TRY(send_as(launcher->get(), plan, call.deadline()));
    return Nothing{};
  }

 private:
  /// The host sends work only after a probe has passed, but a runner that replaces another has not been probed yet.
  Result<> ensure_probed(const Call& call) {
    const ProbeReply state = BERTH_TRY(probe(call, {}));
    return state.ready ? Result<>() : fail(Status::unavailable, state.reason);
  }

  Result<> add_filter(Plan& plan) {
    const Confinement& confinement = plan.confinement;
    if (confinement.filtered)
      plan.seccomp = BERTH_TRY(filters_.for_capabilities(confinement.capabilities, confinement.rare_sockets));
    return {};
  }

  Result<Plan> make_plan(const Call& call, const StartRequest& request, const std::string& instance_folder) {
    Plan plan{BERTH_TRY(plan_for(call, request, instance_folder))};
    plan.cgroup_hierarchies = cgroups()->shown_hierarchies();
    BERTH_TRY(add_filter(plan));
    BERTH_TRY(write_file(cat(instance_folder, '/', confinement_file), to_json(plan.confinement).text()));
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
    spawn.cgroup = BERTH_TRY(cgroups()->folder_of(request.id));
    return spawn_launcher(call, services::keeper_exec, std::move(spawn));
  }

  Result<> brief_launcher(const Call& call, const Plan& plan, int launcher) {
    BERTH_TRY(send_as(launcher, plan, call.deadline()));
    Go go{plan.shared.network};
    if (!go.network && !plan.start.network_host) go.network = BERTH_TRY(make_network_namespace({}));
    if (plan.start.network) BERTH_TRY(host().call(services::network_wire, {plan.start.id, go.network}, call));
    return send_as(launcher, go, call.deadline());
  }

  SeccompFilters filters_;
  std::mutex probe_mutex_;
  SharedFd launcher_;  ///< Set by the first probe that passes.
};

}  // namespace
}  // namespace berth::native

BERTH_EXPORT_BACKEND(berth::native::Native)
