// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "internal/workload.hpp"
#include "plugins/vmm/channel/protocol.hpp"
#include "support/container/cgroups.hpp"

namespace berth::vmm {

/// The agent is its own launcher, and the programs that export a volume and perform a FileTask, when it is run under
/// these names.
inline constexpr const char* launcher_name = "berth-init";
inline constexpr const char* exporter_name = "berth-export";
inline constexpr const char* file_task_name = "berth-files";

/// The workload runs in a container inside the guest, so that it sees what it would on the native backend.
class GuestContainer {
 public:
  /// Mounts the disks, and sets up the network and the limits.
  static Result<GuestContainer> prepare(const GuestOrder& order);

  Result<Workload> start();
  Result<Workload> exec(const ExecRequest& request, bool open_stdin) const;
  Result<Workload> work_on_files(const FileTask& task) const;
  [[nodiscard]] std::optional<StatsReply> usage() const;
  /// Once the workload has ended: saves its volumes and any lasting root, and says what that and its cgroup add to how
  /// it ended.
  [[nodiscard]] ExitRecord finish(ExitRecord exit) const;

 private:
  Result<> mount_disks();
  Result<Workload> launch(const container::Plan& plan, SpawnRequest spawn) const;

  container::Plan plan_;
  container::Cgroups cgroups_;
  SharedFd cgroup_;
  SharedFd program_;
  SharedFd process_;
  Strings writable_disks_;
  bool exporting_ = false;
  std::optional<FileTask> only_task_;
};

}  // namespace berth::vmm
