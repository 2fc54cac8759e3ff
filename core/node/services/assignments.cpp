// SPDX-License-Identifier: Apache-2.0
#include "core/node/services/assignments.hpp"

#include "core/policy/services/apply.hpp"
#include "core/policy/services/ports.hpp"

namespace berth::node {
namespace {

/// The newest decision that is still wanted speaks for the service.
void derive_record(policy::Service& service) {
  const auto rank = [](const auto& entry) {
    return std::pair(entry.second->desired != DesiredState::unload, entry.second->sequence);
  };
  const Assignment& lead = *std::ranges::max_element(service.assignments, [&rank](const auto& a, const auto& b) {
                              return rank(a) < rank(b);
                            })->second;
  service.record = {.project = lead.project,
                    .name = lead.name,
                    .policy = lead.policy,
                    .current = lead.version,
                    .published = lead.published,
                    .removing = lead.desired == DesiredState::unload};
}

}  // namespace

Result<> choose_ports(const policy::ServiceMap& services, const NetworkSync& network, Assignment& assignment) {
  policy::PortBook book = network.port_book();
  for (const auto& [key, service] : services) {
    const bool same = key == assignment.key();
    if (same && !service.placed())
      return fail(Status::unavailable,
                  "the node has a service of that name of its own; apply the project again to adopt it");
    for (const ServicePort& port : service.record.published) (same ? book.released : book.taken).push_back(port);
  }
  const auto asked = assignment.version.own_networking ? ServicePorts() : assignment.policy.ports;
  assignment.published = BERTH_TRY(policy::assign_ports(asked, book.released, book));
  return {};
}

void follow_assignment(ServiceTable& services, const Assignment& assignment) {
  policy::Service& service = services.all()[assignment.key()];
  service.assignments[assignment.decision] = std::make_shared<const Assignment>(assignment);
  derive_record(service);
  services.changed(service);
}

void drop_assignment(ServiceTable& services, const Assignment& assignment) {
  policy::Service& service = services.at(assignment.key());
  service.assignments.erase(assignment.decision);
  services.wake(assignment.project);
  if (!service.placed()) return services.erase(assignment.key());
  derive_record(service);
  services.lease_images(service);
}

Result<> hand_over(ServiceTable& services, store::Store& store, std::vector<Assignment>& assignments,
                   const std::string& fingerprint) {
  const std::string key = assignments.front().key();
  const auto found = services.all().find(key);
  if (found == services.all().end() || found->second.placed() ||
      policy::fingerprint_of(found->second.record.current) != fingerprint ||
      found->second.record.policy.replicas != std::ssize(assignments)) {
    return fail(Status::unavailable, "the node's own service has changed");
  }
  policy::Service& service = found->second;
  const ServiceRecord& record = service.record;
  std::vector<policy::Replica> replicas = service.replicas;
  const auto is_changing = [&](const policy::Replica& it) {
    return it.revision != record.current.revision || it.replica > record.policy.replicas || it.launching;
  };
  if (record.removing || std::ranges::any_of(replicas, is_changing))
    return fail(Status::unavailable, "the node's own service is in the middle of a change");

  store::Changes changes{store::Change::erase<ServiceRecord>(key)};
  for (Assignment& assignment : assignments) {
    const std::string revision = assignment.version.revision;
    assignment.version = record.current;
    assignment.version.revision = revision;
    assignment.policy = record.policy;
    assignment.published = record.published;
    assignment.volume_tag = record.volume_tag(assignment.replica);
    changes.push_back(store::Change::put(assignment.decision, assignment));
    for (policy::Replica& replica : replicas) {
      if (replica.replica != assignment.replica) continue;
      replica.decision = assignment.decision;
      replica.revision = revision;
      changes.push_back(store::Change::put<ReplicaRecord>(replica.instance, replica));
    }
  }
  BERTH_TRY(store.commit(std::move(changes)));
  service.replicas = std::move(replicas);
  for (const Assignment& assignment : assignments) follow_assignment(services, assignment);
  return {};
}

}  // namespace berth::node
