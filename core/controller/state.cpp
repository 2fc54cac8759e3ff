// SPDX-License-Identifier: Apache-2.0
#include "core/controller/state.hpp"

#include "core/store/catalog_store.hpp"
#include "internal/failpoint.hpp"

namespace berth::controller {

void ClusterState::lease_images(const auto& service_rows, const auto& job_rows) {
  for (const auto& [key, row] : service_rows) {
    const ServiceRecord* service = services.find(key);
    if (service == nullptr) leases_.erase(key);
    if (service == nullptr) continue;
    const Version& older = service->previous ? *service->previous : service->current;
    leases_[key] = {env.lease_image(service->current.image.digest), env.lease_image(older.image.digest)};
  }
  for (const auto& [id, row] : job_rows) {
    const PendingJob* job = pending_jobs.find(id);
    job != nullptr && job->image ? (void)(leases_[id] = {env.lease_image(job->image->digest)})
                                 : (void)leases_.erase(id);
  }
}

Result<> ClusterState::load() {
  Result<> loaded;
  each_table([&](auto& table) {
    if (loaded) loaded = table.load(env.store);
  });
  BERTH_TRY(loaded);
  lease_images(services.all(), pending_jobs.all());
  catalog = BERTH_TRY(store::load_catalog(env.store));
  head_ = BERTH_TRY(trust::load_chain_head(env.store));
  return {};
}

Result<> ClusterState::transact(const std::function<Result<>()>& work) {
  const trust::ChainLink head = head_;
  Result<> outcome = work();
  store::Changes changes = std::exchange(extra_, {});
  const auto effects = std::exchange(effects_, {});
  const bool must_sync = std::exchange(must_sync_, false);
  auto entries = std::exchange(unsigned_, {});
  if (outcome) {
    for (store::Change& entry : trust::sign_entries(std::move(entries), head_, env.signer))
      changes.push_back(std::move(entry));
    each_table([&changes](auto& table) { table.collect(changes); });
  }
  if (head_.index != head.index) changes.push_back(trust::note_head(head_));
  if (outcome && !changes.empty()) {
    if (must_sync && !failpoint("unsynced")) {
      outcome = env.store.commit(std::move(changes));
    } else {
      env.store.write_lazily(std::move(changes));
    }
  }
  if (!outcome) {
    each_table([](auto& table) { table.undo(); });
    head_ = head;
    undone();
    return outcome;
  }
  lease_images(services.changed(), pending_jobs.changed());
  each_table([](auto& table) { table.keep(); });
  for (const auto& effect : effects) effect();
  if (must_sync) wake();
  return {};
}

void ClusterState::audit(trust::AuditEvent event) {
  event.actor = actor;
  must_sync();
  then([this, event] { env.events.emit("audit", event.project, to_json(event)); });
  unsigned_.push_back(trust::append_entry(head_, std::move(event), env.clock.wall_ms(), env.signer.key));
}

void ClusterState::audit(const std::string& event, const Placement& placement, std::string detail) {
  const std::string subject =
      placement.is_job() ? "job " + placement.name : cat(placement.name, '#', placement.replica);
  audit({event, placement.decision, placement.project, subject, placement.node, std::move(detail)});
}

Error ClusterState::refuse(const std::string& project, const std::string& subject, Error why) {
  (void)change([&] { audit({.event = "refused", .project = project, .subject = subject, .detail = why.message}); });
  return why;
}

void ClusterState::direct(const std::string& decision, DesiredState desired, std::string reason) {
  if (placements.at(decision).desired == DesiredState::unload) return;
  Placement& placement = placements.edit(decision);
  placement.desired = desired;
  ++placement.generation;
  if (desired == DesiredState::run) ++placement.round;
  audit(desired == DesiredState::run ? "start" : std::string(name_of(desired)), placement, std::move(reason));
}

Result<> ClusterState::change(const std::function<void()>& work) {
  return transact([&work] {
    work();
    return Result<>();
  });
}

policy::ResourceView ClusterState::resource_view() const {
  policy::ResourceView view{catalog};
  for (const auto& [key, record] : services.all()) view.services.push_back(&record);
  std::set<std::string> held;
  for (const auto& [id, node] : nodes.all()) {
    if (node.info) held.insert(node.info->volumes.begin(), node.info->volumes.end());
  }
  for (const auto& [decision, placement] : placements.all()) {
    if (!placement.ended()) held.insert(placement.volumes.begin(), placement.volumes.end());
  }
  view.held.assign(held.begin(), held.end());
  return view;
}

void ClusterState::store_catalog(policy::Catalog next) {
  store::Changes changes = store::changes_between(catalog, next);
  if (changes.empty()) return;
  for (store::Change& change : changes) also_store(std::move(change));
  must_sync();
  then([this, next = std::move(next)] { catalog = next; });
}

}  // namespace berth::controller
