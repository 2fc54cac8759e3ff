// SPDX-License-Identifier: Apache-2.0
#include "support/container/container_backend.hpp"

#include "internal/cgroup_members.hpp"
#include "internal/container/mount_options.hpp"
#include "internal/container/pause_watchdogs.hpp"
#include "internal/container/root_files.hpp"
#include "internal/container/shared_namespaces.hpp"
#include "internal/failpoint.hpp"
#include "support/binds.hpp"
#include "support/container/apparmor.hpp"
#include "support/container/lasting_roots.hpp"
#include "support/container/privileges.hpp"
#include "support/container/volumes.hpp"
#include "support/files.hpp"
#include "support/helper_programs.hpp"
#include "support/namespaces.hpp"

namespace berth::container {
namespace {

constexpr int64_t usual_pids_limit = 4096;

struct CgroupSettings {
  std::string cgroup_parent;
  std::optional<int64_t> default_pids_limit;

  void fields(auto& field) {
    field.optional("cgroup_parent", cgroup_parent);
    field.optional("default_pids_limit", default_pids_limit);
  }
};

}  // namespace

struct ContainerBackend::Parts {
  std::string watchdog;
  CgroupSettings settings;
  std::string folder;
  Result<Cgroups> cgroups = Error{};
  std::optional<Volumes> volumes;
  std::optional<LastingRoots> roots;
  std::optional<RootFiles> files;
  PauseWatchdogs watchdogs;
};

ContainerBackend::ContainerBackend(Host host, std::string watchdog)
    : KeptBackend(host), parts_(std::make_unique<Parts>()) {
  parts_->watchdog = std::move(watchdog);
}

ContainerBackend::~ContainerBackend() {
  if (cgroups()) cgroups()->tidy();
}

const std::string& ContainerBackend::folder() const { return parts_->folder; }
const Result<Cgroups>& ContainerBackend::cgroups() const { return parts_->cgroups; }

Result<Nothing> ContainerBackend::open(const Call& /*call*/, const OpenRequest& request) {
  parts_->settings = BERTH_TRY(host().parse<CgroupSettings>(request.settings));
  parts_->folder = request.folder;
  parts_->volumes.emplace(folder() + "/volumes");
  parts_->roots.emplace(host(), folder() + "/roots");
  parts_->files.emplace(host(), folder() + "/view", *parts_->roots, *parts_->volumes,
                        std::bind_front(&ContainerBackend::running_root, this));
  // Here rather than in the probe, so that old instances can be listed and destroyed whatever that finds.
  parts_->cgroups = Cgroups::find(parts_->settings.cgroup_parent, request.owner);
  return Nothing{};
}

std::optional<ProbeReply> ContainerBackend::unfit_machine() const {
  if (::geteuid() != 0) return ProbeReply{.reason = "containers need root", .remedy = "run berthd as root"};
  if (!cgroups()) return ProbeReply{.reason = cgroups().error().message, .remedy = "mount cgroups, and restart berthd"};
  return std::nullopt;
}

Strings ContainerBackend::limit_features() const {
  Strings features{"pids_limit", "no_default_limits"};
  if (cgroups()->has("memory")) features.emplace_back("memory_bytes");
  if (cgroups()->limits_swap()) features.emplace_back("swap_bytes");
  if (cgroups()->has("cpu")) features.insert(features.end(), {"cpu_millis", "cpu_shares"});
  if (cgroups()->has_cpuset()) features.emplace_back("cpuset");
  return features;
}

Result<Nothing> ContainerBackend::preflight(const Call& call, const StartRequest& request) {
  if (!request.apparmor_profile.empty()) BERTH_TRY(apparmor_profile_for(request, call.deadline()));
  BERTH_TRY(confinement_for(request));
  BERTH_TRY(resolve_devices(request.devices));
  BERTH_TRY(check_bind_sources(request));
  BERTH_TRY(check_mount_options(request));
  BERTH_TRY(check_sharing(request));
  if (cgroups()) BERTH_TRY(cgroups()->check(limits_of(request)));
  return Nothing{};
}

Result<ContainerPlan> ContainerBackend::plan_for(const Call& call, const StartRequest& request,
                                                 const std::string& instance_folder) {
  ContainerPlan plan{request, instance_folder};
  plan.start.streams.reset();
  BERTH_TRY(share_namespaces(host(), call, plan));
  // They are set through the container's own /proc. In the node's, each namespace used slows every later lookup.
  if (!request.network_host && !plan.shared.network) plan.start.sysctls.merge(usual_network_sysctls());
  plan.layers = BERTH_TRY(host().call(services::image_layers, {request.image.digest}, call)).folders;
  if (!request.lasting_root.empty()) {
    plan.root_hold = BERTH_TRY(parts_->files->holds.take(request.lasting_root, RootUse::start, call.deadline()));
    plan.lasting_folder = BERTH_TRY(parts_->roots->take(call, request));
  }
  plan.devices = BERTH_TRY(resolve_devices(request.devices));
  if (request.privileged) {
    const auto all = node_devices();
    plan.devices.insert(plan.devices.begin(), all.begin(), all.end());
  }
  for (const VolumeMount& volume : request.volumes)
    plan.volume_folders.push_back(BERTH_TRY(parts_->volumes->ensure({volume.project, volume.name})));
  plan.confinement = BERTH_TRY(confinement_for(plan.start));
  plan.confinement.apparmor_profile = BERTH_TRY(apparmor_profile_for(request, call.deadline()));
  return plan;
}

Result<CgroupEntry> ContainerBackend::create_cgroup(ContainerPlan& plan, bool limit_devices) {
  const StartRequest& request = plan.start;
  CgroupLimits limits = limits_of(request);
  const int64_t usual_pids = request.no_default_limits ? 0 : usual_pids_limit;
  if (limits.pids == 0) limits.pids = parts_->settings.default_pids_limit.value_or(usual_pids);
  if (limit_devices && !request.privileged) limits.devices = plan.devices;
  limits.expects_freezing = !request.volumes.empty();  // For their exports.
  CgroupEntry entry = BERTH_TRY(cgroups()->create(request.id, limits));
  if (shares_processes(request)) plan.shared.cgroup = BERTH_TRY(cgroups()->members_of(request.id));
  return entry;
}

Result<Nothing> ContainerBackend::stop(const Call& call, const StopRequest& request) {
  BERTH_TRY(thaw(request.id));
  return KeptBackend::stop(call, request);
}

Result<Nothing> ContainerBackend::destroy(const Call& call, const InstanceRef& instance) {
  BERTH_TRY(thaw(instance.id));
  BERTH_TRY(KeptBackend::destroy(call, instance));
  if (cgroups() && !failpoint("kept_cgroup")) BERTH_TRY(cgroups()->remove(instance.id, call.deadline()));
  return Nothing{};
}

Result<ListReply> ContainerBackend::list(const Call& call, const ListRequest& request) {
  ListReply reply = BERTH_TRY(KeptBackend::list(call, request));
  for (ListedInstance& instance : reply.instances) {
    // Its keeper was killed. A workload with no init escapes that by changing its user.
    if (instance.exit && !instance.exit->code && cgroups()) {
      if (const auto members = cgroups()->members_of(instance.id)) kill_cgroup_members(members->get());
    }
    // A workload that survived the loss of one process, and succeeded, was not killed for memory.
    if (instance.exit && instance.exit->code.value_or(0) != 0 && cgroups())
      instance.exit->out_of_memory = cgroups()->ran_out_of_memory(instance.id);
  }
  return reply;
}

Result<StatsReply> ContainerBackend::stats(const Call& /*call*/, const InstanceRef& instance) {
  return cgroups() ? cgroups()->usage_of(instance.id) : cgroups().error();
}

Result<PauseReply> ContainerBackend::pause(const Call& call, const PauseRequest& request) {
  if (!cgroups()) return cgroups().error();
  BERTH_TRY(host().call(services::keeper_process, {request.id}, call));
  if (cgroups()->is_frozen(request.id)) return PauseReply{true};
  const FreezerSwitch freezer = BERTH_TRY(cgroups()->freezer_of(request.id));
  const Strings watchdog{BERTH_TRY(find_helper(parts_->watchdog)), thaw_command, freezer.thaw};
  auto frozen = parts_->watchdogs.guard(request, {watchdog, freezer.file.get()}, call.deadline(),
                                        std::bind_front(&Cgroups::freeze, &*cgroups(), request.id));
  if (frozen && cgroup_members(BERTH_TRY(cgroups()->members_of(request.id)).get()).empty())
    frozen = fail(Status::conflict, "instance ", request.id, " is not running");
  if (frozen) return PauseReply{};
  BERTH_TRY(thaw(request.id));
  return frozen.error();
}

Result<PauseReply> ContainerBackend::unpause(const Call& /*call*/, const InstanceRef& instance) {
  const bool was_paused = cgroups() && cgroups()->is_frozen(instance.id);
  BERTH_TRY(thaw(instance.id));
  return PauseReply{was_paused};
}

Result<> ContainerBackend::thaw(const std::string& id) {
  if (cgroups()) BERTH_TRY(cgroups()->thaw(id));
  parts_->watchdogs.dismiss(id);
  return {};
}

Result<VolumeListReply> ContainerBackend::volume_list(const Call& /*call*/, const VolumeListRequest& request) {
  return parts_->volumes->list(request.sizes);
}

Result<Nothing> ContainerBackend::volume_remove(const Call& /*call*/, const VolumeRef& volume) {
  BERTH_TRY(parts_->volumes->remove(volume));
  return Nothing{};
}

Result<Nothing> ContainerBackend::volume_import(const Call& call, const VolumeTransfer& request) {
  BERTH_TRY(parts_->volumes->import(host(), call, request));
  return Nothing{};
}

Result<Nothing> ContainerBackend::volume_export(const Call& call, const VolumeTransfer& request) {
  return host().call(services::archive_pack, {BERTH_TRY(parts_->volumes->content_of(request)), request.tar}, call);
}

Result<RootListReply> ContainerBackend::root_list(const Call& /*call*/, const Nothing& /*request*/) {
  return parts_->roots->list();
}

Result<Nothing> ContainerBackend::root_remove(const Call& call, const RootRef& root) {
  const auto hold = BERTH_TRY(parts_->files->holds.take(root.root, RootUse::remove, call.deadline()));
  return parts_->roots->remove(call, root);
}

Result<RunningRoot> ContainerBackend::running_root(const Call& /*call*/, const ProcessReply& instance) {
  return RunningRoot{instance.process};
}

Result<FileStatus> ContainerBackend::root_stat(const Call& call, const RootPath& request) {
  return parts_->files->stat(call, request);
}

Result<Nothing> ContainerBackend::root_read(const Call& call, const RootRead& request) {
  BERTH_TRY(parts_->files->read(call, request));
  return Nothing{};
}

Result<Nothing> ContainerBackend::root_write(const Call& call, const RootWrite& request) {
  BERTH_TRY(parts_->files->write(call, request));
  return Nothing{};
}

Result<RootChangesReply> ContainerBackend::root_changes(const Call& call, const RootAccess& request) {
  return parts_->files->changes(call, request);
}

Result<Nothing> ContainerBackend::root_diff(const Call& call, const RootDiff& request) {
  BERTH_TRY(parts_->files->diff(call, request));
  return Nothing{};
}

Result<ProcessesReply> ContainerBackend::processes(const Call& call, const InstanceRef& instance) {
  if (!cgroups()) return cgroups().error();
  BERTH_TRY(host().call(services::keeper_process, instance, call));
  return ProcessesReply{oldest_first(cgroup_members(BERTH_TRY(cgroups()->members_of(instance.id)).get()))};
}

Result<Nothing> ContainerBackend::update(const Call& call, const UpdateRequest& request) {
  if (!cgroups()) return cgroups().error();
  BERTH_TRY(host().call(services::keeper_process, {request.id}, call));
  const int64_t pids = request.pids_limit != 0 ? request.pids_limit : parts_->settings.default_pids_limit.value_or(0);
  BERTH_TRY(cgroups()->update(request.id, {request.memory_bytes, request.cpu_millis, pids, std::nullopt, request.cpuset,
                                           request.cpu_shares, request.swap_bytes}));
  return Nothing{};
}

}  // namespace berth::container
