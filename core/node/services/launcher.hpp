// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/node/launch.hpp"
#include "core/node/services/supervisor.hpp"
#include "core/policy/services/planner.hpp"

namespace berth::node {

/// Takes a replica from the planner's step to the start of its instance, within the node's capacity.
class Launcher {
 public:
  /// What `capacity` leaves at zero is taken from the machine.
  Launcher(const NodeParts& parts, ServiceTable& services, Supervisor& supervisor, const Resources& capacity);

  void launch(policy::Service& service, const policy::Step& step);
  /// What its container's next start would be made from, as a trial that has no network.
  [[nodiscard]] LaunchRequest trial_for(const policy::Service& service, const ReplicaRecord& replica) const;
  /// Brings a running replica's link in line with its version's networks, and returns what to store.
  Result<store::Changes> rewire(policy::Service& service, policy::Replica& replica,
                                const std::function<Result<Fd>()>& network_namespace);
  /// Made if there is none.
  ContainerRecord& container_for(const ServiceRecord& record, const Version& version, const std::string& id);
  /// The next instance of this container gets them, if they are still there by then.
  void offer_streams(const std::string& container, std::weak_ptr<std::optional<Streams>> streams);
  [[nodiscard]] const Resources& capacity() const { return capacity_; }
  /// Fails unless that much is free.
  [[nodiscard]] Result<> check_capacity(const Resources& resources) const;
  /// Whether one more container of its current version could get addresses of its own.
  [[nodiscard]] bool has_addresses_for(const ServiceRecord& service) const;

 private:
  [[nodiscard]] policy::Replica next_replica(const policy::Service& service, const policy::Step& step) const;
  [[nodiscard]] LinkGroup group_for(const std::string& project, const ReplicaSpec& spec) const;
  [[nodiscard]] LaunchRequest request_for(const policy::Service& service, const ReplicaRecord& replica) const;
  void record_and_start(const std::string& key, const std::string& id, const std::string& replaced,
                        const Result<LaunchPlan>& plan);
  [[nodiscard]] std::vector<policy::AddressRequest> address_requests(const std::string& project,
                                                                     const ReplicaSpec& spec) const;
  /// The fixed addresses that such requests could come upon.
  [[nodiscard]] std::set<Address> reserved_among(const std::vector<policy::AddressRequest>& requests) const;
  Result<> add_network(LaunchRequest& order, const policy::Service& service, const policy::Replica& replica) const;
  void abandon_launch(const std::string& key, const std::string& id, const Error& why);

  const NodeParts& parts_;
  ServiceTable& services_;
  Supervisor& supervisor_;
  Resources capacity_;
  std::map<std::string, Resources> launching_;                            ///< By instance, until Instances has it.
  std::map<std::string, std::weak_ptr<std::optional<Streams>>> offered_;  ///< By container.
};

}  // namespace berth::node
