// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/node/services/reconciler.hpp"
#include "core/policy/resources/catalog.hpp"
#include "core/policy/services/dependencies.hpp"

namespace berth::node {

/// Keeps a node's services as they were declared. It changes their records, and its parts do the rest.
class Services {
 public:
  Services(const NodeParts& parts, const Resources& capacity);

  /// Adopts the instances that belong to services, and takes them out of `instances`.
  void recover(const std::vector<ServiceRecord>& services, const std::vector<Assignment>& assignments,
               std::vector<ReplicaRecord> replicas, std::vector<InstanceRecord>& instances);
  /// Those whose replica was forgotten just before a crash. Every instance must have been adopted.
  void remove_unused_containers();
  /// The next instance of its container has had to wait for this.
  void instance_removed(const InstanceRecord& instance);

  ServiceTable& table() { return table_; }
  Supervisor& supervisor() { return supervisor_; }
  Launcher& launcher() { return launcher_; }
  Standalones& standalones() { return standalones_; }
  [[nodiscard]] const policy::ServiceMap& all() const { return table_.all(); }
  [[nodiscard]] policy::ServiceRecords records() const;
  /// An empty project means any, so long as only one has the name.
  [[nodiscard]] Result<const policy::Service*> find(const std::string& project, const std::string& name) const;
  [[nodiscard]] std::vector<ServiceStatus> statuses(const std::string& project, const std::string& name = {}) const;
  [[nodiscard]] policy::NodeView view() const {
    return {parts_.name.id, parts_.clock.wall_ms(), parts_.network_sync.refused()};
  }
  [[nodiscard]] const Resources& capacity() const { return launcher_.capacity(); }

  /// Stores the records in one transaction with `changes`, and only then acts on them. The ended replicas of those
  /// whose keys are `revived` start again, whatever their policy.
  Result<> put(const std::vector<ServiceRecord>& records, store::Changes changes = {}, const Strings& revived = {});
  /// For one replica, or with none for all. Returns the names of the services that it affects.
  Result<Strings> command(policy::Command what, const policy::Service& service, std::optional<int> replica);
  void dismiss_all(const std::set<std::string>& instances);
  void shut_down(policy::Replica& replica) { supervisor_.shut_down(replica); }

 private:
  const NodeParts& parts_;
  ServiceTable table_;
  Supervisor supervisor_;
  Launcher launcher_;
  Standalones standalones_;
  Reconciler reconciler_;
};

}  // namespace berth::node
