// SPDX-License-Identifier: Apache-2.0
#include "core/policy/services/service.hpp"

namespace berth::policy {

const Version& Service::version(const std::string& revision) const {
  if (record.current.revision == revision) return record.current;
  if (record.previous && record.previous->revision == revision) return *record.previous;
  for (const auto& [decision, assignment] : assignments) {
    if (assignment->version.revision == revision) return assignment->version;
  }
  return record.current;
}

const ServicePorts& Service::ports_of(const Replica& replica) const {
  if (const auto own = assignments.find(replica.decision); own != assignments.end()) return own->second->published;
  const bool is_previous = record.previous && record.previous->revision == replica.revision;
  return is_previous && record.previous->ports ? *record.previous->ports : record.published;
}

bool may_have_changed_data(const ServiceRecord& record, std::span<const Replica> replicas) {
  if (!record.previous) return false;
  const ReplicaSpec& before = record.previous->spec;
  const ReplicaSpec& after = record.current.spec;
  bool had_data = !before.volumes.empty() || has_bind(before) || !before.volumes_from.empty();
  bool wrote = false;
  for (const Replica& replica : replicas) {
    had_data = had_data || (replica.revision == record.previous->revision && replica.has_volumes);
    if (replica.revision != record.current.revision || replica.unstarted || (replica.exit && !replica.exit->started))
      continue;
    wrote =
        wrote || !after.binds.empty() || (replica.exclusive && (replica.has_volumes || !after.volumes_from.empty()));
  }
  return had_data && wrote;
}

Result<> check_own(const Service& service) {
  if (!service.placed()) return {};
  return fail(Status::conflict, "service ", service.record.name, " was placed here by a controller; change it there");
}

}  // namespace berth::policy
