// SPDX-License-Identifier: Apache-2.0
#include "core/node/services/sharing.hpp"

#include "core/policy/services/containers.hpp"

namespace berth::node {
namespace {

/// Of the lowest replica, the newest that has been started. It need not be running.
const policy::Replica* replica_with_mounts(const policy::Service& service) {
  const policy::Replica* found = nullptr;
  for (const policy::Replica& replica : service.replicas) {
    if (!replica.exec.id.empty() && (found == nullptr || replica.replica <= found->replica)) found = &replica;
  }
  return found;
}

class Borrower {
 public:
  Borrower(LaunchRequest& launch, const policy::ServiceMap& services, const NodeParts& parts)
      : launch_(launch), services_(services), parts_(parts) {}

  Result<std::string> borrow(const ReplicaSpec& spec) {
    for (const VolumesFrom& from : spec.volumes_from) BERTH_TRY(take_volumes(from));
    if (!spec.pid_service.empty()) launch_.borrowed.pid_of = BERTH_TRY(running(spec.pid_service))->instance;
    if (!spec.ipc_service.empty()) launch_.borrowed.ipc_of = BERTH_TRY(running(spec.ipc_service))->instance;
    if (!spec.network_service.empty()) BERTH_TRY(take_network(spec.network_service));
    return reach_;
  }

 private:
  /// Returns the lender's container.
  Result<const ContainerRecord*> admit(const std::string& name, const policy::Replica* lender) {
    const ContainerRecord* container = lender != nullptr ? parts_.containers.find(lender->container) : nullptr;
    if (container == nullptr) return fail(Status::unavailable, "waiting for ", name, " to start on this node");
    if (container->backend != launch_.spec.backend)
      return invalid("this service shares with service ", quote(name), ", which is on another backend, ",
                     container->backend);
    if (container->reach.empty()) return container;
    reach_ = cat("what it shares with service ", quote(name), ", which has ", container->reach);
    if (launch_.defaults != Defaults::trusted) return invalid("a project's token cannot ask for ", reach_);
    return container;
  }

  Result<const policy::Replica*> running(const std::string& name) {
    const policy::Replica* lender = lending_replica(services_, launch_.project, name);
    BERTH_TRY(admit(name, lender));
    return lender;
  }

  Result<> take_volumes(const VolumesFrom& from) {
    const auto service = services_.find(cat(launch_.project, '/', from.service));
    const ContainerRecord* lender =
        BERTH_TRY(admit(from.service, service != services_.end() ? replica_with_mounts(service->second) : nullptr));
    if (!lender->mounts)
      return invalid("the mounts of service ", quote(from.service), " are not on record; restart it once");
    add_mounts(launch_.spec, *lender->mounts, from.read_only);
    return {};
  }

  // As on Docker, its host name and its name files come with it.
  Result<> take_network(const std::string& name) {
    const policy::Replica* lender = BERTH_TRY(running(name));
    const policy::Service& service = services_.at(lender->service);
    const ReplicaSpec& spec = service.version(lender->revision).spec;
    if (!spec.network_service.empty()) return take_network(spec.network_service);
    Borrowed& borrowed = launch_.borrowed;
    borrowed.network_of = lender->instance;
    borrowed.network = request_from(spec);
    borrowed.network.hostname = borrowed.hostname = lender->hostname;
    if (!lender->address.empty()) borrowed.network.network = parts_.network.attachment_of(lender->all_addresses());
    launch_.names = replica_request(service.record, spec, lender->replica).names;
    return {};
  }

  LaunchRequest& launch_;
  const policy::ServiceMap& services_;
  const NodeParts& parts_;
  std::string reach_;
};

}  // namespace

const policy::Replica* lending_replica(const policy::ServiceMap& services, const std::string& project,
                                       const std::string& name) {
  const auto service = services.find(cat(project, '/', name));
  if (service == services.end()) return nullptr;
  const policy::Replica* found = nullptr;
  for (const policy::Replica& replica : service->second.replicas) {
    if (replica.running() && (found == nullptr || replica.replica < found->replica)) found = &replica;
  }
  return found;
}

Result<std::string> borrow_for(LaunchRequest& launch, const ReplicaSpec& spec, const policy::ServiceMap& services,
                               const NodeParts& parts) {
  return Borrower(launch, services, parts).borrow(spec);
}

Result<> add_legacy_links(LaunchRequest& launch, const ServiceRecord& record, const policy::ServiceMap& services) {
  for (const auto& [alias, id] : record.standalone ? record.standalone->legacy_links : StringMap()) {
    const policy::Replica* target = lending_replica(services, record.project, id);
    if (target == nullptr) return fail(Status::conflict, "the container that is linked as ", alias, " is not running");
    const ServiceRecord& other = services.at(target->service).record;
    launch.spec.env.merge(policy::link_variables(record.shown_name(), alias, other, *target));
    for (const std::string& name : {alias, other.shown_name(), target->hostname}) {
      if (!name.empty() && !target->address.empty()) launch.names.extra_hosts.emplace(name, target->address);
    }
  }
  return {};
}

bool is_borrowed(const policy::ServiceMap& services, const std::string& project, const std::string& instance) {
  const auto borrows = [&instance](const policy::Replica& it) { return it.live() && contains(it.lenders, instance); };
  return std::ranges::any_of(services, [&](const auto& entry) {
    const policy::Service& service = entry.second;
    return service.record.project == project && std::ranges::any_of(service.replicas, borrows);
  });
}

bool has_lost_a_lender(const policy::ServiceMap& services, const policy::Replica& replica) {
  return !std::ranges::all_of(replica.lenders, [&services](const std::string& instance) {
    return std::ranges::any_of(services, [&instance](const auto& entry) {
      return std::ranges::any_of(entry.second.replicas, [&instance](const policy::Replica& it) {
        return it.instance == instance && it.live();
      });
    });
  });
}

bool can_rejoin(const policy::ServiceMap& services, const policy::Service& service, const policy::Replica& replica) {
  const Strings names = namespace_lenders(service.version(replica.revision).spec);
  return std::ranges::all_of(names, [&](const std::string& name) {
    return lending_replica(services, service.record.project, name) != nullptr;
  });
}

std::optional<std::string> reach_from_inside(const policy::ServiceMap& services, const policy::Replica& replica,
                                             const runtime::Containers& containers) {
  std::vector<const policy::Replica*> reached{&replica};
  for (size_t index = 0; index < reached.size(); ++index) {
    const policy::Replica& current = *reached[index];
    const auto container = containers.all().find(current.container);
    if (container == containers.all().end()) return "a container that is not on record";
    if (const std::string& reach = container->second.reach; !reach.empty())
      return index == 0 ? reach : cat("a namespace that it shares with one that has ", reach);
    for (const auto& [key, service] : services) {
      for (const policy::Replica& other : service.replicas) {
        const bool shares = contains(other.lenders, current.instance) || contains(current.lenders, other.instance);
        if (shares && other.live() && !contains(reached, &other)) reached.push_back(&other);
      }
    }
  }
  return std::nullopt;
}

}  // namespace berth::node
