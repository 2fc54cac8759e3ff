// SPDX-License-Identifier: Apache-2.0
#include "core/node/services/standalones.hpp"

#include "core/policy/resources/standalone_resolution.hpp"
#include "core/policy/services/containers.hpp"
#include "support/process.hpp"

namespace berth::node {

Standalones::Standalones(const NodeParts& parts, ServiceTable& services, Supervisor& supervisor, Launcher& launcher)
    : parts_(parts), services_(services), supervisor_(supervisor), launcher_(launcher) {
  services.on_standalone_news([this](policy::Service& service) { look_at(service); });
}

// The write that any answer waits for comes after this one, and so makes it durable too.
void Standalones::store_lazily(const policy::Service& service) const {
  parts_.store.write_lazily({store::Change::put(service.record.key(), service.record)});
}

Result<> Standalones::create(const ServiceRecord& record, store::Changes changes) {
  changes.push_back(store::Change::put(record.key(), record));
  ContainerRecord& container = launcher_.container_for(record, record.current, record.name);
  // Files may be put there before it starts.
  container.has_root =
      contains(parts_.registry.status_of(*parts_.registry.find(container.backend)).features, "lasting_root");
  changes.push_back(store::Change::put(container.id, container));
  if (auto stored = parts_.store.commit(std::move(changes)); !stored) {
    parts_.containers.remove(record.name);
    return stored;
  }
  services_.lease_images(services_.all()[record.key()] = {record});
  services_.announce(record, "create");
  return {};
}

Result<> Standalones::store(policy::Service& service, ServiceRecord record, store::Changes changes) {
  changes.push_back(store::Change::put(record.key(), record));
  BERTH_TRY(parts_.store.commit(std::move(changes)));
  service.record = std::move(record);
  services_.changed(service);
  return {};
}

void Standalones::start(policy::Service& service, Done done) {
  ServiceRecord& record = service.record;
  const auto [start, is_first] = starts_.try_emplace(record.key());
  start->second.waiting.push_back(std::move(done));
  if (!is_first) return;
  start->second.after_sequence = service.replicas.empty() ? 0 : service.replicas.back().sequence;
  record.stopped.clear();
  record.standalone->start_error.clear();
  services_.changed(service);
  store_lazily(service);
  for (policy::Replica& replica : service.replicas) {
    if (replica.live()) supervisor_.dismiss(service, replica);
    replica.dismissed = true;
  }
}

void Standalones::stop(policy::Service& service) {
  service.record.stopped = {1};
  service.record.stopped_in_boot = boot_id();
  store_lazily(service);
  for (policy::Replica& replica : service.replicas) {
    if (replica.live()) supervisor_.dismiss(service, replica);
  }
  look_at(service);
}

void Standalones::conclude_start(policy::Service& service) {
  ServiceRecord& record = service.record;
  const auto start = starts_.find(record.key());
  if (start == starts_.end()) return;
  const policy::Replica* last = service.replicas.empty() ? nullptr : &service.replicas.back();
  const bool is_new = last != nullptr && last->sequence > start->second.after_sequence;
  Result<> outcome;
  if (is_new && last->live() && last->started_ms == 0) return;
  if (is_new && last->exit && !last->exit->started) {
    outcome = policy::failure_to_start(*last->exit);
  } else if (!is_new && service.obstacle) {
    outcome = *service.obstacle;
  } else if (!is_new && (record.removing || !record.stopped.empty())) {
    outcome = fail(Status::conflict, "the container was stopped or removed before it started");
  } else if (!is_new) {
    return;
  }
  if (!outcome) {
    record.stopped = {1};
    record.stopped_in_boot.clear();
    record.standalone->start_error = outcome.error().message;
    record.standalone->active = true;  // So that it now comes to rest.
  }
  // Later, so that whoever asked finds all that follows from it.
  for (const Done& done : start->second.waiting) parts_.loop.post([done, outcome] { done(outcome); });
  starts_.erase(start);
}

// Stopped containers pile up, and would use every address. It gets its own back, unless there was no other for someone.
void Standalones::let_addresses_go(policy::Service& service) const {
  const std::string& id = service.record.name;
  if (parts_.containers.find(id) == nullptr) return;
  parts_.containers.replace_addresses(id, {}, {});
  store::Changes changes = parts_.containers.changes_for(id);
  for (policy::Replica& replica : service.replicas) {
    replica.address.clear();
    replica.addresses.clear();
    changes.push_back(store::Change::put<ReplicaRecord>(replica.instance, replica));
  }
  parts_.store.write_lazily(std::move(changes));
}

void Standalones::look_at(policy::Service& service) {
  conclude_start(service);
  ServiceRecord& record = service.record;
  Standalone& own = *record.standalone;
  if (!own.active || !policy::has_come_to_rest(service)) return;
  own.active = false;
  record.published.clear();
  let_addresses_go(service);
  if (service.any_replica(&policy::Replica::told_to_end))
    std::tie(record.stopped, record.stopped_in_boot) = std::tuple(std::vector{1}, boot_id());
  if (own.auto_remove) record.removing = own.remove_volumes = true;
  store_lazily(service);
  services_.changed(service);
}

Result<> Standalones::activate(policy::Service& service) {
  if (service.record.standalone->active) return {};
  ServiceRecord record = service.record;
  BERTH_TRY(policy::rejoin_networks(record.current.spec, record.policy, parts_.catalog));
  if (!record.policy.ports.empty() && !record.current.own_networking) {
    policy::PortBook book = parts_.network_sync.port_book();
    for (const auto& [key, other] : services_.all())
      std::ranges::copy(other.record.published, std::back_inserter(book.taken));
    record.published = BERTH_TRY(policy::assign_ports(record.policy.ports, {}, book));
  }
  ContainerRecord* container = parts_.containers.find(record.name);
  // Compose makes a container anew under the old name, and its peers may have looked that up only once.
  if (container != nullptr && record.standalone->named)
    container->address_owner = cat(record.project, "//", record.shown_name());
  record.standalone->active = true;
  service.record = std::move(record);
  store_lazily(service);
  return {};
}

bool Standalones::clear_away(policy::Service& service) {
  const ServiceRecord& record = service.record;
  parts_.containers.remove(record.name);
  if (parts_.containers.is_busy(record.name) || losing_volumes_.contains(record.key())) return false;
  if (record.standalone->remove_volumes && !record.standalone->anonymous_volumes.empty()) {
    losing_volumes_.insert(record.key());
    remove_volumes_(record.standalone->anonymous_volumes, [this, key = record.key()] {
      losing_volumes_.erase(key);
      services_.at(key).record.standalone->anonymous_volumes.clear();
      services_.wake(std::string(standalone_project));
    });
    return false;
  }
  services_.announce(record, "destroy");
  return true;
}

}  // namespace berth::node
