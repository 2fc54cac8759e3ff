#pragma once

#include <set>

#include "core/node/health.hpp"
#include "core/node/launches.hpp"
#include "core/node/service_view.hpp"
#include "core/node/wiring.hpp"

namespace berth {

enum class Command { stop, start, restart };

/// The reconciler: carries out the planner's steps whenever something happens, and now and then besides.
/// Use it on the loop's thread.
class Services {
 public:
  Services(NodeParts parts, Wiring& wiring, std::string node);

  /// Adopts the instances that belong to services, and takes them out of `instances`.
  void recover(const std::vector<ServiceRecord>& services, std::vector<ReplicaRecord> replicas,
               std::vector<InstanceRecord>& instances);

  [[nodiscard]] const ServiceMap& all() const { return services_; }
  /// An empty project means any, so long as only one has the name.
  Result<const Service*> find(const std::string& project, const std::string& name) const;
  [[nodiscard]] std::vector<ServiceStatus> statuses(const std::string& project) const;
  [[nodiscard]] const Demand& capacity() const { return capacity_; }

  /// Stores the records in one transaction, and only then acts on them.
  Result<> put(const std::vector<ServiceRecord>& records);
  /// For one replica, or with none for all.
  Result<> command(Command what, const std::string& key, std::optional<int> replica);

 private:
  void wake(const std::string& project);
  void reconcile();
  [[nodiscard]] Surroundings surroundings_of(const Service& service) const;
  void take(Service& service, const Step& step);
  Result<> publish();

  void launch(Service& service, const Step& step);
  void record_and_start(const std::string& key, const std::string& id, const std::string& replaced,
                        const Result<LaunchPlan>& plan);
  void abandon_launch(const std::string& key, const std::string& id, const Error& why);
  [[nodiscard]] LinkGroup group_for(const std::string& project, const ReplicaSpec& spec) const;
  [[nodiscard]] Result<> check_room(const Demand& demand) const;
  void dismiss(Service& service, Replica& replica);
  void forget(Service& service, const std::string& id, const Strings& kept_logs = {});

  Instances::Observer observer_of(const std::string& key, const std::string& id);
  void on_running(Service& service, Replica& replica);
  void save_exit(const std::string& key, const std::string& id);
  Replica* replica_of(const std::string& key, const std::string& id);
  void note(const Service& service, const Replica& replica, std::string_view event);

  NodeParts parts_;
  Wiring& wiring_;
  std::string node_;
  Demand capacity_;
  ServiceMap services_;
  std::set<std::string> woken_;  ///< Projects.
  bool unpublished_ = true;
  std::map<std::string, Demand> launching_;                         ///< By instance, until Instances has it.
  std::map<std::string, std::shared_ptr<HealthMonitor>> monitors_;  ///< By instance.
  std::map<std::string, EventLoop::Ticket> timers_;  ///< By service, instance, or "" for the periodic pass.
  std::map<std::string, Deadline> holding_off_;      ///< Services whose last launch failed.
};

}  // namespace berth
