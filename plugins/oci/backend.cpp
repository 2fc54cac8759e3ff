// SPDX-License-Identifier: Apache-2.0
// The oci backend: Linux containers that an OCI runtime makes. Each instance's keeper runs a shim, which mounts the
// bundle, runs the runtime once, and waits for the container.
#include "init.hpp"
#include "support/container/container_backend.hpp"
#include "support/container/oci_bundle.hpp"
#include "support/container/privileges.hpp"
#include "support/container/seccomp_filter.hpp"
#include "support/files.hpp"
#include "support/helper_programs.hpp"
#include "support/launch.hpp"
#include "support/namespaces.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"
#include "trial.hpp"

namespace berth::oci {
namespace {

using namespace container;

/// No instance's id has an underscore.
constexpr const char* trial_id = "_trial";
// In an instance's folder.
constexpr const char* root_folder = "/root";
constexpr const char* bundle_folder = "/bundle";
constexpr const char* shim_pid_file = "/shim.pid";

struct Settings {
  std::string runtime;
  Strings runtime_args;

  void fields(auto& field) {
    field.optional("runtime", runtime);
    field.optional("runtime_args", runtime_args);
  }
};

/// A runtime that has passed its trial.
struct Proven {
  std::string identity;  ///< Changes when its program is replaced.
  Runtime runtime;
  std::string shim;
  std::string init;
  ProbeReply reply;
};

std::string identity_of(const std::string& path) {
  struct stat status {};
  ::stat(path.c_str(), &status);
  return cat(path, ' ', status.st_ino, ' ', status.st_ctim.tv_sec, ' ', status.st_ctim.tv_nsec);
}

Result<Fd> shim_mounts(const std::string& instance_folder) {
  return open_file(cat("/proc/", BERTH_TRY(read_file(instance_folder + shim_pid_file)), "/ns/mnt"), O_RDONLY);
}

class Oci : public ContainerBackend {
 public:
  static constexpr const char* manifest = R"({
    "name": "oci", "version": ")" BERTH_VERSION R"(", "isolation": "container", "priority": 20,
    "hosting": "daemon",
    "services": ["keeper", "images", "archives", "network"],
    "settings_schema": {"type": "object", "properties": {
      "runtime": {"type": "string", "pattern": "^(/.+|[^/]+)$"},
      "runtime_args": {"type": "array", "items": {"type": "string"}},
      "cgroup_parent": {"type": "string", "pattern": "^[A-Za-z0-9_][A-Za-z0-9_./-]*$"},
      "default_pids_limit": {"type": "integer", "minimum": 0, "maximum": 4194304}}}})";

  explicit Oci(Host host) : ContainerBackend(host, shim_program) {}

  Result<Nothing> open(const Call& call, const OpenRequest& request) {
    const Settings settings = BERTH_TRY(host().parse<Settings>(request.settings));
    arguments_ = settings.runtime_args;
    // A backend called gvisor must never quietly run its work on runc.
    const bool renamed = !request.name.empty() && request.name != "oci";
    candidates_ = !settings.runtime.empty() ? Strings{settings.runtime}
                  : renamed                 ? Strings{request.name}
                                            : Strings{"runc", "crun"};
    return ContainerBackend::open(call, request);
  }

  Result<ProbeReply> probe(const Call& call, const Nothing& /*request*/) { return prove(call).reply; }

  Result<StartReply> start(const Call& call, const StartRequest& request) {
    const Proven proven = prove(call);
    if (!proven.reply.ready) return fail(Status::unavailable, proven.reply.reason);
    const ClaimReply claim = BERTH_TRY(host().call(services::keeper_claim, {request.id}, call));
    if (!claim.fresh) return StartReply{request.id};

    const StartOrder order =
        BERTH_TRY(order_for(BERTH_TRY(plan_for(call, request, claim.folder + root_folder)), proven));
    const auto [shim, pid] = BERTH_TRY(
        spawn_shim(call, services::keeper_spawn, SpawnRequest::for_launcher(request, {proven.shim, start_command})));
    BERTH_TRY(write_file(claim.folder + shim_pid_file, cat(pid)));
    const auto briefed = brief_shim(call, order, shim.get());
    // If the shim has already given up, its reason is the better one.
    if (!briefed && briefed.error().system_code != EPIPE) return briefed.error();
    BERTH_TRY(hear_witness(shim.get(), call.deadline()));
    BERTH_TRY(briefed);
    return StartReply{request.id};
  }

  /// With the runtime that started the instance, whatever the settings say now.
  Result<Nothing> exec(const Call& call, const ExecRequest& request) {
    if (!cgroups()) return cgroups().error();
    if (cgroups()->is_frozen(request.id)) return fail(Status::conflict, "instance ", request.id, " is paused");
    const std::string instance = BERTH_TRY(host().call(services::keeper_process, {request.id}, call)).folder;
    ExecOrder order{.bundle = instance + bundle_folder};
    StartRequest& command = order.command;
    std::tie(command.argv, command.env, command.user, command.working_dir, command.tty) =
        std::tie(request.argv, request.env, request.user, request.working_dir, request.tty);
    order.mounts = BERTH_TRY(shim_mounts(instance));
    order.entry.folder = BERTH_TRY(cgroups()->folder_of(request.id));
    order.entry.tasks = BERTH_TRY(cgroups()->tasks_of(request.id));
    SpawnRequest spawn{.id = request.id,
                       .reports = true,
                       .streams = request.streams,
                       .open_stdin = static_cast<bool>(request.streams.input),
                       .tty = request.tty};
    spawn.argv = {BERTH_TRY(find_helper(shim_program)), exec_command};
    const Fd shim = BERTH_TRY(spawn_shim(call, services::keeper_exec, std::move(spawn))).first;
    BERTH_TRY(send_as(shim.get(), order, call.deadline()));
    // Until it hangs up, the shim and the runtime make folders in the instance's, and would make that again after a
    // destroy. So this wait cannot be cancelled.
    (void)Deadline::in(std::chrono::seconds(5)).wait(shim.get(), POLLRDHUP);
    return Nothing{};
  }

 private:
  /// Only runc and crun are known to run the workload as a process of the node's, in a root that the node can enter.
  Result<RunningRoot> running_root(const Call& call, const ProcessReply& instance) override {
    const Family family = prove(call).runtime.family;
    if (family == Family::runc || family == Family::crun) return RunningRoot{instance.process};
    auto mounts = shim_mounts(instance.folder);
    if (!mounts) return fail(Status::conflict, "the instance is not running");
    return RunningRoot{mounts.take(), instance.folder + root_folder, family != Family::gvisor};
  }

  /// A runtime is tried once, and again when its program changes.
  Proven prove(const Call& call) {
    if (const auto unfit = unfit_machine()) return {.reply = *unfit};
    const auto path = find_runtime(candidates_);
    if (!path) {
      return {.reply = {.reason = path.error().message,
                        .remedy = "install runc, crun or runsc, and name it in this backend's setting runtime"}};
    }
    const std::string identity = identity_of(*path);
    const std::lock_guard lock(mutex_);
    if (proven_.reply.ready && proven_.identity == identity) return proven_;
    proven_ = {identity};
    if (const auto tried = try_runtime(call, *path); !tried)
      proven_.reply = {.reason = tried.error().message, .remedy = remedy_for(proven_.runtime)};
    return proven_;
  }

  Result<> try_runtime(const Call& call, const std::string& path) {
    proven_.shim = BERTH_TRY(find_helper(shim_program));
    proven_.init = BERTH_TRY(find_helper(init_program));
    const auto [runtime, name, version] = BERTH_TRY(identify(path, arguments_, call.deadline()));
    proven_.runtime = runtime;
    BERTH_TRY(clear_trial());
    const auto trial = hold_trial(call);
    BERTH_TRY(clear_trial());
    if (!trial) return trial.error().within(name, " cannot run a container");

    const bool sandbox = runtime.family == Family::gvisor && trial->own_kernel;
    if (!trial->own_processes || !(sandbox || trial->filtered))
      return fail(Status::unavailable, name, " ran a container without its PID namespace or its seccomp filter");
    if (!trial->writes_reach_root)
      return fail(Status::unavailable, name, " keeps a container's writes from its root, so data would be lost");
    ProbeReply& reply = proven_.reply = {.ready = true, .features = features_of(runtime.family)};
    reply.isolation = sandbox ? Isolation::sandbox : Isolation::container;
    reply.attributes = {{"runtime", name}, {"runtime_path", path}};
    if (!version.empty()) reply.attributes["runtime_version"] = version;
    // A runtime that ignores the cgroup that it is given has no limits, and cannot be measured or frozen.
    if (!trial->in_cgroup) reply.unsupported = {"stats", "pause", "unpause"};
    if (!trial->in_cgroup || sandbox) reply.unsupported.insert(reply.unsupported.end(), {"processes", "update"});
    for (const std::string& limit : trial->in_cgroup ? limit_features() : Strings{}) {
      // A sandbox's processes and processors are not the node's, and it cannot see the other settings.
      if (!sandbox || contains(words("memory_bytes cpu_millis"), limit)) reply.features.push_back(limit);
    }
    return {};
  }

  Result<Trial> hold_trial(const Call& call) {
    ContainerPlan plan{.folder = cat(folder(), '/', trial_id, root_folder)};
    plan.start.id = trial_id;
    plan.start.argv = {oci_init_path, trial_option};
    plan.start.no_init = true;
    plan.devices = BERTH_TRY(resolve_devices({}));
    plan.confinement = BERTH_TRY(confinement_for(plan.start));
    return run_container_trial(proven_.shim, BERTH_TRY(order_for(std::move(plan), proven_)), *cgroups(),
                               call.deadline());
  }

  /// Also when the probe's own time has run out.
  Result<> clear_trial() {
    BERTH_TRY(cgroups()->remove(trial_id, Deadline::in(std::chrono::seconds(1))));
    return remove_tree(cat(folder(), '/', trial_id));
  }

  Result<StartOrder> order_for(ContainerPlan plan, const Proven& proven) {
    const bool is_crun = proven.runtime.family == Family::crun;
    StartOrder order{
        {}, proven.runtime, parent_of(plan.folder) + bundle_folder, proven.init, cgroups()->name_of(plan.start.id)};
    // A runtime that manages the cgroup limits devices itself, and gVisor's workloads open none of the node's.
    order.entry = BERTH_TRY(create_cgroup(plan, is_crun));
    if (!proven.runtime.inherits_cgroup()) BERTH_TRY(cgroups()->make_everywhere(plan.start.id));
    order.members = BERTH_TRY(cgroups()->members_of(plan.start.id));
    if (const Confinement& held = plan.confinement; is_crun && held.filtered)
      order.compiled_filter = BERTH_TRY(filters_.for_capabilities(held.capabilities, held.rare_sockets));
    // The node's kernel never sees what a sandbox runs.
    if (proven.runtime.family == Family::gvisor) plan.confinement.apparmor_profile.clear();
    order.plan = std::move(plan);
    return order;
  }

  /// Returns the socket on which the shim waits for its order, and its pid.
  Result<std::pair<Fd, pid_t>> spawn_shim(const Call& call, const Operation<SpawnRequest, SpawnReply>& how,
                                          SpawnRequest spawn) {
    SocketPair sockets = BERTH_TRY(make_socket_pair());
    spawn.descriptors.emplace_back(std::move(sockets.far));
    const pid_t pid = BERTH_TRY(host().call(how, spawn, call)).pid;
    return std::pair(std::move(sockets.near), pid);
  }

  Result<> brief_shim(const Call& call, const StartOrder& order, int shim) {
    BERTH_TRY(send_as(shim, order, call.deadline()));
    const StartRequest& start = order.plan.start;
    NetworkOrder next{order.plan.shared.network};
    // runsc sets no sysctls on the node's side, where its sockets may be.
    const StringMap sysctls = order.runtime.family == Family::gvisor ? start.sysctls : StringMap{};
    if (!next.network && !start.network_host) next.network = BERTH_TRY(make_network_namespace(sysctls));
    if (start.network) BERTH_TRY(host().call(services::network_wire, {start.id, next.network}, call));
    return send_as(shim, next, call.deadline());
  }

  Strings candidates_;
  Strings arguments_;
  SeccompFilters filters_;
  std::mutex mutex_;
  Proven proven_;
};

}  // namespace
}  // namespace berth::oci

BERTH_EXPORT_BACKEND(berth::oci::Oci)
