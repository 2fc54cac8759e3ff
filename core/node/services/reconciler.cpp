// SPDX-License-Identifier: Apache-2.0
#include "core/node/services/reconciler.hpp"

#include "core/base/log.hpp"
#include "core/node/services/sharing.hpp"
#include "core/policy/services/dependencies.hpp"

namespace berth::node {
namespace {

using namespace std::chrono_literals;

constexpr int64_t periodic_pass_ms = 10'000;
/// A pass looks at every replica, so one for each event would make a large rollout quadratic. On a node with many, each
/// pass is followed by a rest of several times its own length, in which events gather.
constexpr size_t replicas_without_rest = 50;
constexpr auto rest_per_replica = 30us;

}  // namespace

void Reconciler::wake(const std::string& project) {
  if (parts_.shutting_down) return;
  if (woken_.empty() && rested_.passed()) {
    parts_.loop.post([this] { pass(); });
  } else if (woken_.empty()) {
    rest_ = parts_.loop.after(rested_.at - Deadline::Clock::now(), [this] { pass(); });
  }
  woken_.insert(project);
}

void Reconciler::pass() {
  for (const std::string& project : std::exchange(woken_, {})) {
    const auto services = policy::in_project(services_.all(), project);
    for (auto next = services.begin(); next != services.end();) reconcile(next++->second);  // It may be erased.
  }
  (void)parts_.network_sync.publish();
  parts_.changed();
  size_t replicas = 0;
  for (const auto& [key, service] : services_.all()) replicas += service.replicas.size();
  if (replicas > replicas_without_rest) rested_ = Deadline::in(rest_per_replica * replicas);
  periodic_ = parts_.clock.after(periodic_pass_ms, [this] { services_.wake({}); });
}

policy::PlanContext Reconciler::context_of(const policy::Service& service) const {
  const ServiceRecord& record = service.record;
  const Resources needed = resources_of(record.current.spec);
  const bool has_room = !record.previous || launcher_.check_capacity(needed);
  // Stopping the old replica to make room must make enough.
  const Result<> room = has_room || !record.halted.empty()
                            ? Result<>()
                            : launcher_.check_capacity(needed - resources_of(record.previous->spec));
  policy::PlanContext context = policy::plan_context(service, services_.all(), room);
  const auto keeps_its_own = [&record](const policy::Replica& it) {
    return !it.live() && it.revision == record.current.revision;
  };
  context.room_for_one_more =
      has_room && (!record.previous || service.any_replica(keeps_its_own) || launcher_.has_addresses_for(record));
  return context;
}

void Reconciler::reconcile(policy::Service& service) {
  if (service.record.standalone) standalones_.look_at(service);
  const int64_t now_ms = parts_.clock.wall_ms();
  for (size_t index = service.replicas.size(); index-- > 0;) {
    policy::Replica& replica = service.replicas[index];
    // A clock that was set back would otherwise have to catch up before anything counted from these was over.
    replica.started_ms = std::min(replica.started_ms, now_ms);
    replica.proven_ms = std::min(replica.proven_ms, now_ms);
    replica.lender_ended = replica.live() && has_lost_a_lender(services_.all(), replica);
    if (replica.lender_ended && can_rejoin(services_.all(), service, replica)) supervisor_.dismiss(service, replica);
    if (replica.unloaded && !replica.live()) supervisor_.forget(service, std::string(replica.instance));
  }
  policy::PlanContext context = service.placed() ? policy::PlanContext{} : context_of(service);
  context.now_ms = now_ms;
  const policy::Plan next = service.placed() ? policy::plan(service.assignments, service.replicas, context.now_ms)
                                             : policy::plan(service.record, service.replicas, context);
  service.blocked_by = context.blocked_by;
  if (next.wake_ms) services_.wake_after(service, *next.wake_ms - context.now_ms);
  for (const policy::Step& step : next.steps) take(service, step);
}

void Reconciler::take(policy::Service& service, const policy::Step& step) {
  using enum policy::Step::Kind;
  ServiceRecord& record = service.record;
  const std::string key = record.key();
  if (step.kind == launch) {
    const auto ready = record.standalone && !services_.is_held_off(key) ? standalones_.activate(service) : Result<>();
    return ready ? launcher_.launch(service, step) : services_.hold_off(key, ready.error());
  }
  if (step.kind == erase && record.standalone && !standalones_.clear_away(service)) return;
  // A launch may yet fail, and the ended instance's record is then all that holds the container and the logs.
  const auto is_launching = [&step](const policy::Replica& it) { return it.replica == step.replica && it.launching; };
  if (step.kind == forget && service.any_replica(is_launching)) return;
  services_.wake(record.project);
  switch (step.kind) {
    case stop: return supervisor_.dismiss(service, *services_.replica(key, step.instance));
    case forget: return supervisor_.forget(service, step.instance);
    case prove: {
      policy::Replica& replica = *services_.replica(key, step.instance);
      replica.proven = true;
      replica.address_reused = false;
      if (!std::exchange(replica.rejoining, false) && replica.replaces) replica.proven_ms = parts_.clock.wall_ms();
      return parts_.store.write_lazily({store::Change::put<ReplicaRecord>(step.instance, replica)});
    }
    case erase: parts_.store.write_lazily({store::Change::erase<ServiceRecord>(key)}); return services_.erase(key);
    case restart:
      for (policy::Replica& replica : service.replicas) {
        if (replica.replica == step.replica) supervisor_.dismiss(service, replica);
      }
      return;
    case halt:
      log::warning("the update of service ", key, " is halted: ", step.text);
      parts_.events.emit("service.halted", record.project,
                         Json::object({{"name", record.name}, {"reason", step.text}}));
      break;
    default: break;
  }
  record = policy::record_after(service, step);
  parts_.store.write_lazily({store::Change::put(key, record)});
  services_.lease_images(service);
}

}  // namespace berth::node
