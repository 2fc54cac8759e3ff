#pragma once

#include "plugins/docker/container_config.hpp"
#include "support/instance_folders.hpp"

namespace berth::docker {

/// What the backend keeps on the node for each instance. Any thread.
class InstanceFiles : public InstanceFolders {
 public:
  /// The path of an instance's secrets begins with `secrets_prefix`.
  InstanceFiles(std::string root, std::string secrets_prefix)
      : InstanceFolders(std::move(root)), secrets_prefix_(std::move(secrets_prefix)) {}

  /// Writes what a container on a local engine mounts, and returns those mounts.
  Result<std::vector<Bind>> provide(const StartRequest& request, const std::string& init_program) const;
  [[nodiscard]] std::string sockets_of(const std::string& id) const { return folder_of(id) + "/sockets"; }

  /// For appending start reports.
  Result<Fd> open_reports(const std::string& id) const;
  Result<> report(const std::string& id, std::string_view line) const;
  [[nodiscard]] StartReports reports_of(const std::string& id) const;

  Result<> remove_all(const std::string& id);

 private:
  std::string secrets_prefix_;
};

}  // namespace berth::docker
