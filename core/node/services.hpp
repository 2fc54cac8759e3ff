#pragma once

#include <set>

#include "core/node/launches.hpp"
#include "core/node/revision.hpp"
#include "core/node/wiring.hpp"
#include "core/runtime/drains.hpp"
#include "core/runtime/health.hpp"
#include "support/text.hpp"

namespace berth {

/// The reconciler: carries out the planner's steps whenever something happens, and now and then besides.
/// Use it on the loop's thread.
class Services {
 public:
  /// What `capacity` leaves at zero is taken from the machine.
  Services(NodeParts parts, Wiring& wiring, const Demand& capacity);

  /// Adopts the instances that belong to services, and takes them out of `instances`.
  void recover(const std::vector<ServiceRecord>& services, const std::vector<Assignment>& assignments,
               std::vector<ReplicaRecord> replicas, std::vector<InstanceRecord>& instances);
  /// Those whose replica was forgotten just before a crash. Every instance must have been adopted.
  void remove_unused_containers();
  /// The next instance of its container has had to wait for this.
  void instance_removed(const InstanceRecord& instance);

  [[nodiscard]] const ServiceMap& all() const { return services_; }
  /// An empty project means any, so long as only one has the name.
  Result<const Service*> find(const std::string& project, const std::string& name) const;
  [[nodiscard]] std::vector<ServiceStatus> statuses(const std::string& project) const;
  [[nodiscard]] const Demand& capacity() const { return capacity_; }

  /// Stores the records in one transaction with `changes`, and only then acts on them. The ended replicas of those
  /// whose keys are `revived` start again, whatever their policy.
  Result<> put(const std::vector<ServiceRecord>& records, Changes changes = {}, const Strings& revived = {});
  /// For one replica, or with none for all.
  Result<> command(Command what, const std::string& key, std::optional<int> replica);
  void dismiss_all(const std::set<std::string>& instances);

  // For controllers, in service_assignments.cpp.
  /// Makes the rules and the names follow the rest of the cluster.
  Result<> take_view(MeshView view);
  /// Chooses its published ports. Fails if one is taken, or if the service is the node's own.
  Result<> make_room(Assignment& assignment) const;
  /// Acts on one that is new or has changed. It must already be stored.
  void follow(const Assignment& assignment);
  /// Forgets one that has no instance left.
  void drop(const Assignment& assignment);
  /// Hands one of the node's own services over, with its instances, in one commit. They lack their versions until then.
  Result<> hand_over(std::vector<Assignment>& assignments, const std::string& fingerprint);

 private:
  void erase(const std::string& key);
  void wake(const std::string& project);
  void reconcile();
  [[nodiscard]] Surroundings surroundings_of(const Service& service) const;
  void take(Service& service, const Step& step);
  /// Unless the rules and names already show every change up to that one.
  Result<> publish(uint64_t through);

  // From a launch to a start, in service_launch.cpp.
  void launch(Service& service, const Step& step);
  [[nodiscard]] Replica next_replica(const Service& service, const Step& step) const;
  ContainerRecord& container_for(const Service& service, const Replica& replica);
  void record_and_start(const std::string& key, const std::string& id, const std::string& replaced,
                        const Result<LaunchPlan>& plan);
  void abandon_launch(const std::string& key, const std::string& id, const Error& why);
  void hold_off(const std::string& key, const Error& why);
  [[nodiscard]] LinkGroup group_for(const std::string& project, const ReplicaSpec& spec) const;
  [[nodiscard]] Result<> check_capacity(const Demand& demand) const;

  // From there on, in service_replicas.cpp.
  void dismiss(Service& service, Replica& replica);
  void drain(const std::string& key, const std::string& id);
  void stop(const std::string& key, const std::string& id);
  /// Its container and its logs go too, unless another of the service's replicas has them.
  void forget(Service& service, const std::string& id);
  Instances::Observer observer_of(const std::string& key, const std::string& id);
  void on_running(Service& service, Replica& replica);
  void on_ended(Service& service, Replica& replica, const ExitRecord& exit);
  void watch_health(const Replica& replica);
  void run_post_start(const Service& service, const Replica& replica);
  [[nodiscard]] Dispatcher& backend_of(const Replica& replica) const;
  void save_exit(const std::string& key, const std::string& id);
  Replica* replica_of(const std::string& key, const std::string& id);
  void note(const Service& service, const Replica& replica, std::string_view event);

  NodeParts parts_;
  Wiring& wiring_;
  Demand capacity_;
  ServiceMap services_;
  std::set<std::string> woken_;  ///< Projects.
  uint64_t changes_ = 1;         ///< Counts all that could change the rules or the names.
  uint64_t published_ = 0;
  Deadline rested_ = Deadline::in({});
  EventLoop::Ticket rest_;
  std::map<std::string, Demand> launching_;                         ///< By instance, until Instances has it.
  std::map<std::string, std::unique_ptr<HealthMonitor>> monitors_;  ///< By instance.
  std::map<std::string, EventLoop::Ticket> tasks_;  ///< By instance, the hooks or the drain that it is in.
  Drains drains_;
  std::map<std::string, EventLoop::Ticket> timers_;  ///< By service, instance, or "" for the periodic pass.
  std::map<std::string, Deadline> holding_off_;      ///< Services whose last launch failed.
};

/// Fails if a controller places it.
Result<> check_own(const Service& service);
/// Among a map's services, the one with this name. An empty project means any, so long as only one has the name.
Result<std::string> find_service(const auto& services, const auto& record_in, const std::string& project,
                                 const std::string& name) {
  Strings projects;
  for (const auto& [key, service] : services) {
    const ServiceRecord& record = std::invoke(record_in, service);
    if (record.name == name && (project.empty() || record.project == project)) projects.push_back(record.project);
  }
  if (projects.empty()) return fail(Status::not_found, "there is no service ", quote(name), "; see `berth ps`");
  if (projects.size() > 1)
    return invalid("service ", name, " is in the projects ", join(projects), "; pick one with -p");
  return cat(projects.front(), '/', name);
}

}  // namespace berth
