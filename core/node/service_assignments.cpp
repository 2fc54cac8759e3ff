// Services: those that a controller places.
#include "core/node/ports.hpp"
#include "core/node/services.hpp"

namespace berth {
namespace {

/// The newest decision that is still wanted speaks for the service.
void derive_record(Service& service) {
  const auto rank = [](const auto& entry) {
    return std::pair(entry.second->want != Want::unload, entry.second->sequence);
  };
  const Assignment& lead =
      *std::max_element(service.assignments.begin(), service.assignments.end(), [&rank](const auto& a, const auto& b) {
         return rank(a) < rank(b);
       })->second;
  service.record = {.project = lead.project,
                    .name = lead.name,
                    .policy = lead.policy,
                    .current = lead.version,
                    .published = lead.published,
                    .removing = lead.want == Want::unload};
}

}  // namespace

Result<> Services::take_view(MeshView view) {
  const auto taken = wiring_.take_view(std::move(view));
  parts_.containers.addresses().learn(wiring_.view());
  const auto published = publish(++changes_);
  return taken ? published : taken;
}

Result<> Services::make_room(Assignment& assignment) const {
  PortBook book{.is_free = is_port_free};
  for (const auto& [key, service] : services_) {
    const bool same = key == assignment.key();
    if (same && !service.placed())
      return fail(Status::unavailable, "it has a service of that name of its own; apply the project again to adopt it");
    for (const Port& port : service.record.published) (same ? book.released : book.taken).push_back(port);
  }
  const auto asked = assignment.version.own_networking ? std::vector<Port>() : assignment.policy.ports;
  assignment.published = BERTH_TRY(assign_ports(asked, book.released, book));
  return {};
}

void Services::follow(const Assignment& assignment) {
  Service& service = services_[assignment.key()];
  service.assignments[assignment.decision] = std::make_shared<const Assignment>(assignment);
  service.obstacle.reset();
  holding_off_.erase(assignment.key());
  derive_record(service);
  wake(assignment.project);
}

void Services::drop(const Assignment& assignment) {
  Service& service = services_.at(assignment.key());
  service.assignments.erase(assignment.decision);
  service.placed() ? derive_record(service) : erase(assignment.key());
  wake(assignment.project);
}

Result<> Services::hand_over(std::vector<Assignment>& assignments, const std::string& fingerprint) {
  const std::string key = assignments.front().key();
  const auto found = services_.find(key);
  if (found == services_.end() || found->second.placed() ||
      fingerprint_of(found->second.record.current) != fingerprint ||
      found->second.record.policy.replicas != std::ssize(assignments)) {
    return fail(Status::unavailable, "its own service has changed");
  }
  Service& service = found->second;
  const ServiceRecord& record = service.record;
  std::vector<Replica> replicas = service.replicas;
  const auto in_motion = [&](const Replica& it) {
    return it.revision != record.current.revision || it.replica > record.policy.replicas ||
           launching_.contains(it.instance);
  };
  if (record.removing || std::any_of(replicas.begin(), replicas.end(), in_motion))
    return fail(Status::unavailable, "its own service is in the middle of a change");

  Changes changes{Change::erase<ServiceRecord>(key)};
  for (Assignment& assignment : assignments) {
    const std::string revision = assignment.version.revision;
    assignment.version = record.current;
    assignment.version.revision = revision;
    assignment.policy = record.policy;
    assignment.published = record.published;
    assignment.volume_tag = record.volume_tag(assignment.replica);
    changes.push_back(Change::put(assignment.decision, assignment));
    for (Replica& replica : replicas) {
      if (replica.replica != assignment.replica) continue;
      replica.decision = assignment.decision;
      replica.revision = revision;
      changes.push_back(Change::put<ReplicaRecord>(replica.instance, replica));
    }
  }
  BERTH_TRY(parts_.store.commit(std::move(changes)));
  service.replicas = std::move(replicas);
  for (const Assignment& assignment : assignments) follow(assignment);
  return {};
}

}  // namespace berth
