// SPDX-License-Identifier: Apache-2.0
#include "core/policy/services/dependencies.hpp"

#include <set>

namespace berth::policy {
namespace {

bool meets(const Dependency& dependency, const ServiceRecord& needed, const Replica& replica) {
  const bool current = replica.revision == needed.current.revision;
  // One that restarts with it must not do so too early.
  const bool is_changing = needed.restart_owed || needed.restart.active() || (!current && needed.halted.empty());
  if (dependency.restart && is_changing) return false;
  const bool running = replica.running() && !replica.hooks_due && replica.hook_error.empty();
  switch (dependency.condition) {
    case Condition::service_healthy: return running && replica.serving() && !replica.unconfirmed;
    case Condition::service_started:
      return running || (replica.exit && replica.exit->started && replica.exit->code && !replica.dismissed &&
                         !(replica.unwatched && restart_time(needed.policy.restart, replica)));
    default: return replica.succeeded() && current && !replica.dismissed;
  }
}

Result<ServiceRecord> after_command(ServiceRecord record, Command what, std::optional<int> replica) {
  if (replica && (*replica < 1 || *replica > record.policy.replicas))
    return fail(Status::not_found, "service ", record.name, " has no replica ", *replica);
  const auto chosen = [&replica](int number) { return replica.value_or(number) == number; };
  if (what != Command::unload) std::erase_if(record.stopped, chosen);
  for (int number = 1; what == Command::stop && number <= record.policy.replicas; ++number) {
    if (chosen(number)) record.stopped.push_back(number);
  }
  if (what == Command::start) record.halted.clear();
  record.restart.failure.clear();
  if (what != Command::restart) return record;
  record.restart_owed = false;
  std::erase_if(record.restart.waiting, chosen);
  std::erase_if(record.restart.under_way, chosen);
  for (int number = 1; number <= record.policy.replicas; ++number) {
    if (chosen(number)) record.restart.waiting.push_back(number);
  }
  return record;
}

/// Adds those that restart after the ones in the list.
void add_followers(std::vector<ServiceRecord>& records, const ServiceMap& services) {
  for (size_t index = 0; index < records.size(); ++index) {
    for (const auto& [key, other] : in_project(services, records.front().project)) {
      const auto& needs = other.record.policy.depends_on;
      const auto need = needs.find(records[index].name);
      const bool follows =
          need != needs.end() && need->second.restart && other.record.stopped.empty() && !other.placed();
      if (!follows || std::ranges::count(records, other.record.name, &ServiceRecord::name) > 0) continue;
      records.emplace_back(other.record).restart_owed = true;
      records.back().restart.failure.clear();
    }
  }
}

/// Adds the stopped services that the ones in the list would otherwise wait for.
void add_stopped_dependencies(std::vector<ServiceRecord>& records, const ServiceMap& services) {
  Strings keys{records.front().key()};
  for (size_t index = 0; index < keys.size(); ++index) {
    const Service& service = services.at(keys[index]);
    if (index > 0 && !service.record.stopped.empty()) records.emplace_back(service.record).stopped.clear();
    for (const auto& [name, dependency] : service.record.policy.depends_on) {
      const std::string key = cat(service.record.project, '/', name);
      if (services.contains(key) && !services.at(key).placed() && !contains(keys, key)) keys.push_back(key);
    }
  }
}

std::set<std::string> all_needed_by(const std::string& key, const ServiceMap& services) {
  std::set<std::string> needed;
  for (Strings open{key}; !open.empty();) {
    const ServiceRecord& record = services.at(open.back()).record;
    open.pop_back();
    Strings names = lenders_of(record.current.spec);
    for (const auto& [name, dependency] : record.policy.depends_on) names.push_back(name);
    for (const std::string& name : names) {
      const std::string next = cat(record.project, '/', name);
      if (services.contains(next) && needed.insert(next).second) open.push_back(next);
    }
  }
  return needed;
}

}  // namespace

std::set<std::string> still_needed(const ServiceMap& services) {
  std::set<std::string> needed;
  for (const auto& [key, service] : services) {
    if (!service.any_replica([](const Replica& it) { return it.live() && !it.unanswered; })) continue;
    // Applies of single services can leave a cycle, whose members then stop together.
    for (const std::string& other : all_needed_by(key, services)) {
      if (!needed.contains(other) && !all_needed_by(other, services).contains(key)) needed.insert(other);
    }
  }
  return needed;
}

std::optional<std::string> unmet(const Dependency& dependency, const Service& needed) {
  const ServiceRecord& record = needed.record;
  std::set<int> satisfied;
  for (const Replica& replica : needed.replicas) {
    const bool gave_up =
        replica.health == Health::unhealthy || (replica.exit && !restart_time(record.policy.restart, replica));
    if (replica.replica <= record.policy.replicas &&
        (meets(dependency, record, replica) || (dependency.optional && gave_up)))
      satisfied.insert(replica.replica);
  }
  if (std::ssize(satisfied) == record.policy.replicas) return std::nullopt;
  constexpr std::array<std::string_view, 3> awaited{"start", "be healthy", "complete"};
  return cat("waiting for ", record.name, " to ", awaited.at(static_cast<size_t>(dependency.condition)));
}

PlanContext plan_context(const Service& service, const ServiceMap& services, const Result<>& room) {
  const ServiceRecord& record = service.record;
  PlanContext context{.blocked_by = room ? "" : room.error().message};
  for (const auto& [name, dependency] : record.policy.depends_on) {
    const auto needed = services.find(cat(record.project, '/', name));
    auto waiting = needed != services.end() ? unmet(dependency, needed->second) : std::nullopt;
    if (!waiting) continue;
    context.blocked_by = *std::move(waiting);
    context.return_blocked |= dependency.condition != Condition::service_completed_successfully &&
                              unmet({dependency.condition, false, dependency.optional}, needed->second);
  }
  const auto is_outdated = [&record](const Replica& it) { return it.revision != record.current.revision; };
  if (!record.removing && !service.any_replica(is_outdated)) return context;
  for (const auto& [key, other] : in_project(services, record.project)) {
    const bool depends = other.record.policy.depends_on.contains(record.name);
    if (other.record.removing) {
      context.dependants_live |= depends && other.any_replica([](auto& it) { return it.live() && !it.unreachable; });
    } else {
      context.has_dependants |= depends;
      context.lends_namespace |= contains(namespace_lenders(other.record.current.spec), record.name);
    }
  }
  return context;
}

Result<std::vector<ServiceRecord>> plan_command(const Service& service, const ServiceMap& services, Command what,
                                                std::optional<int> replica) {
  BERTH_TRY(check_own(service));
  std::vector records{BERTH_TRY(after_command(service.record, what, replica))};
  if (what == Command::restart) add_followers(records, services);
  if (what == Command::start) add_stopped_dependencies(records, services);
  return records;
}

}  // namespace berth::policy
