// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/engine/replica_api.hpp"
#include "core/policy/services/apply.hpp"
#include "core/policy/services/dependencies.hpp"

namespace berth::engine {

struct Engine;

class ServiceApi {
 public:
  using Statuses = std::vector<ServiceStatus>;

  explicit ServiceApi(Engine& engine) : engine_(engine) {}
  virtual ~ServiceApi() = default;

  virtual Statuses statuses(const std::string& project) = 0;
  /// Only that service's, unless the name is empty.
  virtual Statuses statuses_of(const std::string& project, const std::string& name);
  virtual Result<ServiceRecord> find(const std::string& project, const std::string& name) = 0;
  /// The rows of those replicas.
  Result<std::vector<ReplicaStatus>> rows(const ReplicaRef& which);
  /// By the id of its instance, its container or its decision, or any start of one.
  Result<ReplicaStatus> find_instance(const std::string& project, const std::string& id);
  /// With `wait`, once none is working towards its record. An empty name means the whole project.
  Result<Statuses> show(const Client& client, const std::string& project, const std::string& name, bool wait);

  /// Checks everything, and then changes all of the services or none.
  Result<policy::DeploymentReport> apply(const Caller& caller, policy::Deployment deployment);
  /// Applies a revision of the project's history again, by default the one before the last.
  Result<policy::DeploymentReport> roll_back(const Caller& caller, const std::string& project,
                                             std::optional<int64_t> revision, bool dry_run);
  /// Returns when the replicas have stopped or have been started. If something holds that up it fails, though the
  /// command stands.
  Result<> command(const Client& client, policy::Command what, const ReplicaRef& which);
  /// Returns when that instance has gone.
  Result<> unload(const Client& client, const ReplicaStatus& row);
  /// Returns when their instances have ended. An empty name means the whole project.
  Result<> remove(const Client& client, const std::string& project, const std::string& name);

  /// Removes a project's services, networks and history. With `volumes`, also those, and returns what became of them.
  Result<std::map<std::string, Strings>> take_down(const Client& client, const std::string& project,
                                                   const std::optional<DownRequest>& volumes);

 protected:
  virtual Result<policy::DeploymentReport> deploy(const policy::Deployment& deployment) = 0;
  /// Returns the names of the services that it affects.
  virtual Result<Strings> begin_command(policy::Command what, const ServiceRecord& service,
                                        std::optional<int> replica) = 0;
  /// Returns their keys.
  virtual Result<Strings> begin_removal(const std::string& project, const std::string& name) = 0;
  virtual Result<bool> are_removed(const Strings& keys) = 0;

  Engine& engine_;

 private:
  /// The caller holds the project's lock.
  Result<policy::DeploymentReport> deploy_for(const Caller& caller, policy::Deployment deployment);
};

}  // namespace berth::engine
