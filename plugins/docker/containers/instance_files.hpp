// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "plugins/docker/containers/container_config.hpp"
#include "plugins/docker/containers/container_state.hpp"

namespace berth::docker {

/// What the backend keeps on the node for each instance. Any thread.
///
/// A lasting root has only a link to the folder of its latest instance. Its container mounts through that link, and so
/// gets each run's own files.
class InstanceFiles : public InstanceFolders {
 public:
  /// The path of an instance's secrets begins with `secrets_prefix`.
  InstanceFiles(const std::string& folder, std::string secrets_prefix)
      : InstanceFolders(folder + "/instances"), roots_(folder + "/roots"), secrets_prefix_(std::move(secrets_prefix)) {}

  /// Writes what a container on a local engine mounts, and returns those mounts.
  Result<std::vector<OwnFile>> provide(const StartRequest& request, const std::string& init_program) const;
  [[nodiscard]] std::string sockets_of(const std::string& id) const { return folder_of(id) + "/sockets"; }

  /// For appending start reports.
  Result<Fd> open_reports(const std::string& id) const;
  Result<> report(const std::string& id, std::string_view line) const;
  /// It is on the disk before this returns, or a power cut could leave the instance with that run's exit and log.
  Result<> note_earlier_run(const std::string& id, const EarlierRun& run) const;
  [[nodiscard]] StartReports reports_of(const std::string& id) const;

  Result<> remove_all(const std::string& id);

  Result<> link_root(const std::string& root, const std::string& id) const;
  /// The engine reads a container's files only while all that it mounts exists. So once the root's instance has been
  /// destroyed, this puts empty stand-ins where the link was. `mounts` are as the engine lists them.
  Result<> stand_in_for_instance(const std::string& root, const Json& mounts) const;
  /// Likewise just before the instance's files go, in one step, since the engine may be reading the container now.
  Result<> swap_in_stand_ins(const std::string& root, const std::string& id, const Json& mounts) const;
  Result<> unlink_root(const std::string& root) const;
  /// Its latest instance, or nothing.
  [[nodiscard]] std::string user_of_root(const std::string& root) const;
  [[nodiscard]] Result<Strings> roots() const;

 private:
  Result<> make_stand_ins(const std::string& root, const Json& mounts, const std::string& folder) const;

  std::string roots_;
  std::string secrets_prefix_;
};

}  // namespace berth::docker
