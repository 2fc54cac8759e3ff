// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/node/node.hpp"

namespace berth::node {

/// Of every backend that is ready. An empty project means all. It blocks, so it is not for the loop's thread.
Result<std::vector<VolumeStatus>> list_volumes(Node& node, const std::string& project, bool sizes);
/// Those of every project, for an apply of this one. A backend that is failing holds up only the projects on it.
Result<std::vector<VolumeStatus>> list_volumes_to_apply(Node& node, const std::string& project);

// These two are for the loop's thread.
/// Sets `mounted` and `in_use`, by containers and launches. The services that name a volume are found from its record.
void mark_use(Node& node, std::span<VolumeStatus> volumes);
/// The ids of the jobs that are queued or running, by the keys of their volumes.
std::map<std::string, Strings> jobs_by_volume(Node& node);

/// A volume's lock in runtime::VolumeLocks, for a thread that may wait.
class VolumeLock {
 public:
  /// Waits for it. While it is held, no instance that has the volume is launched.
  VolumeLock(Node& node, std::string key);
  VolumeLock(const VolumeLock&) = delete;
  VolumeLock& operator=(const VolumeLock&) = delete;
  ~VolumeLock();

 private:
  Node& node_;
  std::string key_;
};

}  // namespace berth::node
