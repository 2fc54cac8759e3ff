// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/backend.hpp>

#include "support/container/cgroups.hpp"
#include "support/container/container_plan.hpp"

namespace berth::container {

/// Where the node can see a running instance's root, with its mounts.
struct RunningRoot {
  SharedFd mounts;  ///< A mount namespace, or a pidfd of a process in it.
  std::string path = "/";
  bool sees_writes = true;  ///< Whether the workload notices what the node changes there.
};

/// For a backend whose instances each have a keeper and a cgroup, with volumes and lasting roots in folders. It leaves
/// `probe`, `start` and `exec` to you. The manifest lists the services keeper, images and archives, and its settings
/// may have `cgroup_parent` and `default_pids_limit`. Link libarchive too.
class ContainerBackend : public KeptBackend {
 public:
  /// `watchdog` names a helper program whose main() begins with act_as_watchdog().
  ContainerBackend(Host host, std::string watchdog);
  ContainerBackend(const ContainerBackend&) = delete;
  ContainerBackend& operator=(const ContainerBackend&) = delete;
  virtual ~ContainerBackend();

  Result<Nothing> open(const Call& call, const OpenRequest& request);
  Result<Nothing> preflight(const Call& call, const StartRequest& request);
  Result<Nothing> stop(const Call& call, const StopRequest& request);
  Result<Nothing> destroy(const Call& call, const InstanceRef& instance);
  Result<ListReply> list(const Call& call, const ListRequest& request);
  Result<StatsReply> stats(const Call& call, const InstanceRef& instance);
  Result<PauseReply> pause(const Call& call, const PauseRequest& request);
  Result<PauseReply> unpause(const Call& call, const InstanceRef& instance);
  Result<VolumeListReply> volume_list(const Call& call, const VolumeListRequest& request);
  Result<Nothing> volume_remove(const Call& call, const VolumeRef& volume);
  Result<Nothing> volume_import(const Call& call, const VolumeTransfer& request);
  Result<Nothing> volume_export(const Call& call, const VolumeTransfer& request);
  Result<RootListReply> root_list(const Call& call, const Nothing& request);
  Result<Nothing> root_remove(const Call& call, const RootRef& root);
  Result<FileStatus> root_stat(const Call& call, const RootPath& request);
  Result<Nothing> root_read(const Call& call, const RootRead& request);
  Result<Nothing> root_write(const Call& call, const RootWrite& request);
  Result<RootChangesReply> root_changes(const Call& call, const RootAccess& request);
  Result<Nothing> root_diff(const Call& call, const RootDiff& request);
  Result<ProcessesReply> processes(const Call& call, const InstanceRef& instance);
  Result<Nothing> update(const Call& call, const UpdateRequest& request);

 protected:
  /// The one that `open` was given.
  [[nodiscard]] const std::string& folder() const;
  [[nodiscard]] const Result<Cgroups>& cgroups() const;
  /// A probe's answer, if this process is not root or the machine has no cgroups. What follows needs both.
  [[nodiscard]] std::optional<ProbeReply> unfit_machine() const;
  /// The features that this machine's cgroups can enforce.
  [[nodiscard]] Strings limit_features() const;

  /// By default it is the root of the process that the keeper names. Status::conflict means that it has ended.
  virtual Result<RunningRoot> running_root(const Call& call, const ProcessReply& instance);

  /// Takes the request's lasting root, makes its volumes, and opens the namespaces that it shares. Keep the plan until
  /// the workload has started.
  Result<ContainerPlan> plan_for(const Call& call, const StartRequest& request, const std::string& instance_folder);
  /// With the request's limits. `destroy` removes it.
  Result<CgroupEntry> create_cgroup(ContainerPlan& plan, bool limit_devices);

 private:
  Result<> thaw(const std::string& id);

  struct Parts;
  std::unique_ptr<Parts> parts_;
};

/// If these are the arguments of the process that ends a pause at its limit, does that job and returns its exit code.
std::optional<int> act_as_watchdog(const Strings& arguments);

}  // namespace berth::container
