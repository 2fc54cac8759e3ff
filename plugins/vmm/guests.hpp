// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "internal/container/root_holds.hpp"
#include "plugins/vmm/channel/protocol.hpp"
#include "plugins/vmm/kernel.hpp"
#include "plugins/vmm/volumes.hpp"
#include "support/container/cgroups.hpp"
#include "support/container/lasting_roots.hpp"
#include "support/container/seccomp_filter.hpp"

namespace berth::vmm {

struct Shape {
  int cpus = 1;
  int64_t memory_bytes = 0;
};

/// The machine for a workload: what it may use, and room for the guest's kernel.
Result<Shape> shape_for(const StartRequest& request, const Settings& settings);

/// Makes what a guest boots from, and starts its monitor. Any thread.
class Guests {
 public:
  Guests(Host host, Settings settings, const OpenRequest& open);

  Kernel& kernel() { return kernel_; }
  [[nodiscard]] const Volumes& volumes() const { return volumes_; }
  [[nodiscard]] const container::LastingRoots& roots() const { return roots_; }
  [[nodiscard]] const Result<container::Cgroups>& cgroups() const { return cgroups_; }

  /// Compiles the usual system call filter, so that the first start need not.
  Result<SharedFd> warm_up();
  Result<Fd> image_disk_of(const Call& call, const std::string& digest);
  /// Drops the disks of images that the host no longer has.
  void tidy() const;

  /// Returns once the workload has started. `folder` is the instance's.
  Result<> start(const Call& call, const StartRequest& request, const std::string& folder);
  /// Has a running instance's monitor serve the request, and returns its answer.
  Result<Message> ask(const Call& call, const std::string& id, const Message& request) const;
  /// In a guest of its own: a file system that a workload has written is not to be parsed on the node.
  Result<> export_volume(const Call& call, const VolumeTransfer& transfer);
  /// Likewise in the guest that runs the container, or else in one of its own. What the task prints goes to `output`,
  /// or without one is returned.
  Result<std::string> work_on_files(const Call& call, FileTask task, const SharedFd& input, const SharedFd& output);
  Result<Nothing> remove_root(const Call& call, const RootRef& root);

 private:
  Result<MonitorOrder> order_for(const Call& call, const Shape& shape);
  /// Waits while another guest has it.
  Result<Fd> lasting_disk(const Call& call, const std::string& root, int64_t free_bytes) const;
  Result<> boot_for_files(const Call& call, const FileTask& task, SpawnRequest spawn, const std::string& folder);
  Result<> add_disks(const Call& call, MonitorOrder& order, const std::string& folder);
  /// `limits` need give only the share of the processors.
  Result<> boot(const Call& call, const Operation<SpawnRequest, SpawnReply>& how, SpawnRequest spawn,
                MonitorOrder order, container::CgroupLimits limits) const;

  Host host_;
  Settings settings_;
  Kernel kernel_;
  Cache images_;
  Volumes volumes_;
  container::LastingRoots roots_;
  container::RootHolds holds_;
  std::string scratch_;  ///< For the disks of guests that only work on files.
  Result<container::Cgroups> cgroups_;
  container::SeccompFilters filters_;
};

}  // namespace berth::vmm
