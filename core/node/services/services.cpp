// SPDX-License-Identifier: Apache-2.0
#include "core/node/services/services.hpp"

#include "core/node/services/assignments.hpp"
#include "internal/failpoint.hpp"
#include "support/process.hpp"

namespace berth::node {

Services::Services(const NodeParts& parts, const Resources& capacity)
    : parts_(parts),
      table_(parts, [this](const std::string& project) { reconciler_.wake(project); }),
      supervisor_(parts, table_),
      launcher_(parts, table_, supervisor_, capacity),
      standalones_(parts, table_, supervisor_, launcher_),
      reconciler_(parts, table_, supervisor_, launcher_, standalones_) {
  parts.containers.on_free(
      [this](const ContainerRecord& container) { table_.wake(std::string(cut(container.service, '/').first)); });
}

void Services::recover(const std::vector<ServiceRecord>& services, const std::vector<Assignment>& assignments,
                       std::vector<ReplicaRecord> replicas, std::vector<InstanceRecord>& instances) {
  for (const ServiceRecord& stored : services) {
    ServiceRecord& record = table_.all()[stored.key()].record = stored;
    table_.lease_images(table_.at(stored.key()));
    const bool rebooted = !record.stopped_in_boot.empty() && record.stopped_in_boot != boot_id();
    if (!rebooted || !record.policy.restart.at_boot || record.stopped.empty()) continue;
    record.stopped.clear();
    parts_.store.write_lazily({store::Change::put(record.key(), record)});
  }
  parts_.network_sync.follow(all(), parts_.containers.addresses());
  for (const Assignment& assignment : assignments) {
    if (!assignment.is_job()) follow_assignment(table_, assignment);
  }
  std::ranges::sort(replicas, {}, &ReplicaRecord::sequence);
  std::map<std::string, std::string> owners;
  for (const ReplicaRecord& record : replicas) {
    if (!all().contains(record.service) || failpoint("unadopted")) continue;
    table_.all()[record.service].replicas.push_back({record, policy::Replica::Life::unknown});
    if (!record.exit) owners[record.instance] = record.service;
  }
  std::erase_if(instances, [&](const InstanceRecord& instance) {
    if (!owners.contains(instance.id)) return false;
    const std::string& key = owners.at(instance.id);
    parts_.instances.adopt(instance, supervisor_.observer_of(key, instance.id),
                           table_.replica(key, instance.id)->paused);
    if (table_.replica(key, instance.id)->dismissed || failpoint("stopped_on_adoption"))
      (void)parts_.instances.stop(instance.id);
    return true;
  });
  (void)parts_.network_sync.publish();
  table_.wake({});
}

void Services::remove_unused_containers() {
  std::set<std::string> unused;
  for (const auto& [id, container] : parts_.containers.all()) unused.insert(id);
  for (const auto& [key, service] : table_.all()) {
    for (const policy::Replica& replica : service.replicas) unused.erase(replica.container);
    if (service.record.standalone) unused.erase(service.record.name);
  }
  for (const std::string& id : unused) parts_.containers.remove(id);
}

void Services::instance_removed(const InstanceRecord& instance) {
  if (const ContainerRecord* container = parts_.containers.find(instance.container))
    table_.wake(std::string(cut(container->service, '/').first));
}

Result<const policy::Service*> Services::find(const std::string& project, const std::string& name) const {
  return &all().at(BERTH_TRY(policy::find_service(all(), &policy::Service::record, project, name)));
}

// These commits hold up the loop for a moment. They are rare, and it keeps a check and its change one step.
Result<> Services::put(const std::vector<ServiceRecord>& records, store::Changes changes, const Strings& revived) {
  for (const ServiceRecord& record : records) {
    if (table_.all().contains(record.key())) BERTH_TRY(policy::check_own(table_.at(record.key())));
    changes.push_back(store::Change::put(record.key(), record));
  }
  std::vector<policy::Replica*> ended;
  for (const std::string& key : revived) {
    for (policy::Replica& replica : table_.at(key).replicas) {
      if (replica.live() || replica.dismissed) continue;
      ReplicaRecord owed = *ended.emplace_back(&replica);
      owed.dismissed = true;
      changes.push_back(store::Change::put(owed.instance, owed));
    }
  }
  if (!changes.empty() && !failpoint("unstored_apply")) BERTH_TRY(parts_.store.commit(std::move(changes)));
  for (policy::Replica* replica : ended) replica->dismissed = true;
  for (const ServiceRecord& record : records) {
    policy::Service& service = table_.all()[record.key()];
    service.record = record;
    table_.changed(service);
    parts_.events.emit(record.removing ? "service.removing" : "service.changed", record.project,
                       Json::object({{"name", record.shown_name()}}));
  }
  return {};
}

void Services::dismiss_all(const std::set<std::string>& instances) {
  for (auto& [key, service] : table_.all()) {
    for (policy::Replica& replica : service.replicas) {
      if (instances.contains(replica.instance) && !replica.dismissed) supervisor_.dismiss(service, replica);
    }
  }
}

policy::ServiceRecords Services::records() const {
  policy::ServiceRecords records;
  for (const auto& [key, service] : all()) records.push_back(&service.record);
  return records;
}

std::vector<ServiceStatus> Services::statuses(const std::string& project, const std::string& name) const {
  const policy::NodeView node = view();
  std::vector<ServiceStatus> statuses;
  for (const auto& [key, service] : policy::in_project(all(), project))
    if (name.empty() || service.record.is_called(name)) statuses.push_back(policy::status_of(service, node));
  policy::await_completions(statuses, records());
  return statuses;
}

Result<Strings> Services::command(policy::Command what, const policy::Service& service, std::optional<int> replica) {
  auto records = BERTH_TRY(policy::plan_command(service, all(), what, replica));
  if (what == policy::Command::stop) records.front().stopped_in_boot = boot_id();
  Strings names;
  for (const ServiceRecord& record : records) {
    names.push_back(record.name);
    if (what != policy::Command::start && what != policy::Command::unload) continue;
    policy::Service& commanded = table_.at(record.key());
    for (policy::Replica& each : commanded.replicas) {
      if (replica.value_or(each.replica) != each.replica) continue;
      each.unloaded = what == policy::Command::unload;
      if (each.unloaded || !each.live()) supervisor_.dismiss(commanded, each);
    }
    replica.reset();
  }
  BERTH_TRY(put(records));
  return names;
}

}  // namespace berth::node
