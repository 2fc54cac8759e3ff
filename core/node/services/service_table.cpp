// SPDX-License-Identifier: Apache-2.0
#include "core/node/services/service_table.hpp"

#include "core/base/log.hpp"
#include "core/policy/services/containers.hpp"

namespace berth::node {

policy::Replica* ServiceTable::replica(const std::string& key, const std::string& instance) {
  const auto service = services_.find(key);
  if (service == services_.end()) return nullptr;
  const auto found = std::ranges::find(service->second.replicas, instance, &policy::Replica::instance);
  return found != service->second.replicas.end() ? &*found : nullptr;
}

void ServiceTable::changed(policy::Service& service) {
  service.obstacle.reset();
  held_[service.record.key()].retry.reset();
  lease_images(service);
  wake(service.record.project);
}

void ServiceTable::lease_images(const policy::Service& service) {
  const ServiceRecord& record = service.record;
  std::set<std::string> digests{record.current.image.digest};
  if (record.previous) digests.insert(record.previous->image.digest);
  for (const auto& [decision, assignment] : service.assignments) digests.insert(assignment->version.image.digest);
  std::vector<images::ImageLease> leases;
  for (const std::string& digest : digests) leases.push_back(parts_.images.lease(digest));
  held_[record.key()].images = std::move(leases);
}

void ServiceTable::erase(const std::string& key) {
  const ServiceRecord& record = services_.at(key).record;
  parts_.events.emit("service.removed", record.project, Json::object({{"name", record.shown_name()}}));
  held_.erase(key);
  services_.erase(key);
}

void ServiceTable::announce(const ServiceRecord& record, const ReplicaRecord& replica, std::string action,
                            StringMap more) {
  more.insert({{"name", policy::container_name(record, replica.replica)}, {"image", record.current.spec.image}});
  more.merge(policy::container_labels(record, replica));
  parts_.events.resources.emit({"container", std::move(action), policy::long_id(replica.container), std::move(more)});
}

void ServiceTable::noticed(policy::Service& service) {
  if (service.record.standalone) standalone_news_(service);
  wake(service.record.project);
}

void ServiceTable::wake(const std::string& project) {
  parts_.network_sync.invalidate();
  woken_(project);
}

void ServiceTable::wake_after(const policy::Service& service, int64_t ms) {
  held_[service.record.key()].alarm =
      parts_.clock.after(ms, [this, project = service.record.project] { wake(project); });
}

void ServiceTable::hold_off(const std::string& key, const Error& why) {
  constexpr int64_t retry_ms = 1000;
  policy::Service& service = services_.at(key);
  if (!service.obstacle || service.obstacle->message != why.message)
    log::warning("service ", service.record.project, '/', service.record.shown_name(), " cannot start: ", why.message);
  service.obstacle = why;
  parts_.changed();
  held_[key].retry = parts_.clock.after(retry_ms, [this, key, project = service.record.project] {
    held_[key].retry.reset();
    wake(project);
  });
  if (service.record.standalone) standalone_news_(service);
}

}  // namespace berth::node
