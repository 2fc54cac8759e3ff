#include "core/node/planner.hpp"

#include "core/model/back_off.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

using Kind = Step::Kind;
using Slot = std::vector<const Replica*>;

/// With no health check, this long alive is all the evidence that a version works.
constexpr int64_t time_to_prove_ms = 2000;
/// A life this long clears the back-off.
constexpr int64_t long_life_ms = 10'000;
constexpr BackOff restart_back_off{100, 60'000};

bool succeeded(const Replica& replica) { return replica.exit && replica.exit->started && replica.exit->code == 0; }
bool worth_keeping(const Replica& replica) {
  return replica.live() && !replica.dismissed && (replica.proven || replica.serving());
}

const Replica* newest(const Slot& slot, const std::string& revision) {
  const Replica* found = nullptr;
  for (const Replica* replica : slot) {
    if (replica->revision == revision && (found == nullptr || replica->sequence > found->sequence)) found = replica;
  }
  return found;
}

std::map<int, Slot> slots_of(const ServiceRecord& service, std::span<const Replica> replicas) {
  std::map<int, Slot> slots;
  for (int number = 1; number <= service.policy.replicas; ++number) slots[number];
  for (const Replica& replica : replicas) slots[replica.replica].push_back(&replica);
  return slots;
}

void wake_at(Plan& plan, int64_t ms) { plan.wake_ms = std::min(ms, plan.wake_ms.value_or(ms)); }

void stop(Plan& plan, const Replica& replica) {
  if (replica.live() && !replica.dismissed) plan.steps.push_back({Kind::stop, replica.replica, replica.instance});
}

void watch(Plan& plan, const Replica& replica, int64_t now_ms) {
  if (replica.proven || !replica.serving() || replica.life != Replica::Life::running || replica.hooks_due ||
      !replica.hook_error.empty())
    return;
  const int64_t due = replica.health == Health::healthy ? 0 : replica.started_ms + time_to_prove_ms;
  due <= now_ms ? plan.steps.push_back({Kind::prove, replica.replica, replica.instance}) : wake_at(plan, due);
}

bool restart_is_due(Plan& plan, const RestartPolicy& policy, const Replica& ended, int64_t now_ms) {
  const auto due = restart_time(policy, ended);
  // The clock may have been set back.
  const bool waiting = due > now_ms && ended.exit->time_ms <= now_ms;
  if (waiting) wake_at(plan, *due);
  return due && !waiting;
}

void follow(Plan& plan, const Assignment& assignment, const Slot& slot, int64_t now_ms) {
  const Replica* own = newest(slot, assignment.version.revision);
  const bool runs = assignment.want == Want::run;
  for (const Replica* replica : slot) {
    if (!runs || replica->round < assignment.round) stop(plan, *replica);
    if (!replica->live() && assignment.want == Want::unload)
      plan.steps.push_back({Kind::forget, replica->replica, replica->instance});
  }
  if (!runs) return;
  if (own != nullptr && own->live()) {
    // So that the controller hears of it.
    if (own->started_ms + time_to_settle_ms > now_ms) wake_at(plan, own->started_ms + time_to_settle_ms);
    if (own->rested_ms(assignment.policy) > now_ms) wake_at(plan, own->rested_ms(assignment.policy));
    return watch(plan, *own, now_ms);
  }
  if (own == nullptr || own->dismissed || own->round < assignment.round ||
      restart_is_due(plan, assignment.policy.restart, *own, now_ms)) {
    plan.steps.push_back({Kind::launch, assignment.replica, own != nullptr ? own->instance : "",
                          assignment.version.revision, assignment.decision});
  }
}

class Planner {
 public:
  Planner(const ServiceRecord& service, std::span<const Replica> replicas, const Surroundings& surroundings)
      : service_(service), around_(surroundings), slots_(slots_of(service, replicas)) {
    if (service.removing && replicas.empty()) add({Kind::erase});
  }

  Plan run() {
    if (service_.restart_owed && around_.blocked_by.empty()) return {{{Kind::restart}}, {}};
    for (const auto& [number, slot] : slots_) {
      if (!wanted(number)) continue;
      if (auto reason = reason_to_halt(slot)) return {{{Kind::halt, number, {}, *std::move(reason)}}, {}};
      in_flight_ += is_updating(slot) || is_resting(slot) ? 1 : 0;
    }
    bool all_proven = true;
    for (const auto& [number, slot] : slots_) {
      const Replica* current = newest(slot, service_.current.revision);
      all_proven = all_proven && (!exists(number) || (current != nullptr && current->proven));
      wanted(number) ? fill(number, slot) : empty(number, slot);
    }
    if (service_.previous && all_proven && !service_.removing) add({Kind::settle});
    return plan_;
  }

 private:
  void add(Step step) { plan_.steps.push_back(std::move(step)); }
  [[nodiscard]] bool exists(int number) const { return !service_.removing && number <= service_.policy.replicas; }
  [[nodiscard]] bool wanted(int number) const { return exists(number) && !contains(service_.stopped, number); }

  [[nodiscard]] std::optional<std::string> reason_to_halt(const Slot& slot) const {
    const Replica* tried = newest(slot, service_.current.revision);
    if (!service_.previous || !service_.halted.empty() || tried == nullptr || tried->proven || tried->dismissed)
      return {};
    if (!tried->hook_error.empty()) return tried->hook_error;
    if (tried->live()) return tried->health == Health::unhealthy ? std::optional("it became unhealthy") : std::nullopt;
    if (!tried->exit->code) return {};  // The machine's fault, not the version's.
    return tried->exit->started ? cat("it exited with code ", *tried->exit->code) : tried->exit->message;
  }

  [[nodiscard]] bool is_updating(const Slot& slot) const {
    const Replica* current = newest(slot, service_.current.revision);
    bool has_other = false;
    bool other_kept = false;
    for (const Replica* replica : slot) {
      has_other = has_other || replica->revision != service_.current.revision;
      other_kept = other_kept || (replica->revision != service_.current.revision && worth_keeping(*replica));
    }
    return has_other && (current != nullptr ? !current->proven : !other_kept);
  }

  bool is_resting(const Slot& slot) {
    const Replica* current = newest(slot, service_.current.revision);
    if (current == nullptr || current->rested_ms(service_.policy) <= around_.now_ms) return false;
    wake_at(plan_, current->rested_ms(service_.policy));
    return true;
  }

  /// Two versions side by side could each do a scheduler's work, so they overlap only for the sake of a caller.
  [[nodiscard]] bool may_overlap(const Version& version) const {
    const ServicePolicy& policy = service_.policy;
    if (policy.stop_first || holds_exclusively(version.spec) || around_.lends_namespace) return false;
    return policy.start_first || !policy.ports.empty() || policy.replicas > 1 || around_.has_dependants;
  }

  void empty(int number, const Slot& slot) {
    for (const Replica* replica : slot) {
      if (!service_.removing || !around_.dependents_live) stop(plan_, *replica);
      if (!replica->live() && !exists(number)) add({Kind::forget, number, replica->instance});
    }
  }

  void fill(int number, const Slot& slot) {
    const Replica* current = newest(slot, service_.current.revision);
    const bool going_back = !service_.halted.empty() && service_.previous && (current == nullptr || !current->proven);
    const Version& version = going_back ? *service_.previous : service_.current;
    const Replica* own = newest(slot, version.revision);
    const bool own_works = own != nullptr && own->proven && !own->dismissed;

    const Replica* stand_in = nullptr;  // Of another version, serving until `own` works.
    bool others_live = false;
    bool exclusive = !may_overlap(version);
    for (const Replica* other : slot) {
      if (other == own) continue;
      const bool failed_update = going_back && other->revision == service_.current.revision;
      const bool keep = worth_keeping(*other) && !own_works && !failed_update && other->revision != version.revision;
      if (keep) stand_in = other;
      if (!keep) stop(plan_, *other);
      // The failed version's last instance stays, so that its log can be read.
      const bool outdated = own != nullptr && own->sequence > other->sequence && other != current &&
                            (service_.previous ? other->revision != service_.previous->revision : !other->proven);
      if (!other->live() && (own_works || outdated) && !(failed_update && other == current))
        add({Kind::forget, number, other->instance});
      others_live = others_live || other->live();
      exclusive = exclusive || (other->live() && (other->exclusive || other->revision == version.revision));
    }
    if (own != nullptr && own->live()) return watch(plan_, *own, around_.now_ms);
    if (!is_due(own) || (stand_in != nullptr && (going_back || !take_turn(own)))) return;
    if (others_live && (exclusive || !around_.room_for_one_more)) {
      if (stand_in != nullptr) stop(plan_, *stand_in);
      return;
    }
    add({Kind::launch, number, own != nullptr ? own->instance : "", version.revision});
  }

  /// Dependencies hold back a first start, and a return after the machine went down, but not an ordinary restart.
  bool is_due(const Replica* ended) {
    if (ended == nullptr || ended->dismissed) return around_.blocked_by.empty();
    if ((!ended->exit->code || ended->unwatched) && !around_.blocked_by.empty()) return false;
    return restart_is_due(plan_, service_.policy.restart, *ended, around_.now_ms);
  }

  bool take_turn(const Replica* already_tried) {
    const int limit = service_.policy.update_parallelism;
    return already_tried != nullptr || limit == 0 || in_flight_++ < limit;
  }

  const ServiceRecord& service_;
  const Surroundings& around_;
  std::map<int, Slot> slots_;
  int in_flight_ = 0;
  Plan plan_;
};

}  // namespace

void Surroundings::note_neighbour(const ServiceRecord& service, const ServiceRecord& other) {
  if (other.removing) return;
  has_dependants = has_dependants || other.policy.depends_on.contains(service.name);
  lends_namespace = lends_namespace || contains(namespace_lenders(other.current.spec), service.name);
}

int failures_through(const Replica& ended) {
  const bool long_lived = ended.started_ms != 0 && ended.exit->time_ms - ended.started_ms >= long_life_ms;
  return ended.dismissed || long_lived ? 0 : ended.failures + 1;
}

std::optional<int64_t> restart_time(const RestartPolicy& policy, const Replica& ended) {
  if (policy.when == RestartWhen::no || (policy.when == RestartWhen::on_failure && succeeded(ended))) return {};
  if (policy.max_attempts > 0 && ended.restarts >= policy.max_attempts && ended.exit->code) return {};
  const int64_t delay = restart_back_off.ms_after(failures_through(ended) - 1);
  return ended.exit->time_ms + std::max(delay, policy.delay_ms);
}

Plan plan(const ServiceRecord& service, std::span<const Replica> replicas, const Surroundings& surroundings) {
  return Planner(service, replicas, surroundings).run();
}

Plan plan(const Assignments& assignments, std::span<const Replica> replicas, int64_t now_ms) {
  std::map<std::string_view, Slot> slots;
  for (const Replica& replica : replicas) slots[replica.decision].push_back(&replica);
  Plan next;
  for (const auto& [decision, assignment] : assignments) follow(next, *assignment, slots[decision], now_ms);
  return next;
}

std::optional<std::string> unmet(const Dependency& dependency, const ServiceRecord& needed,
                                 std::span<const Replica> replicas) {
  // One that restarts with it must not do so too early.
  const bool wants_newest = dependency.restart && needed.halted.empty();
  const auto meets = [&](const Replica* replica) {
    if (wants_newest && (needed.restart_owed || replica->revision != needed.current.revision)) return false;
    const bool running = replica->live() && replica->life == Replica::Life::running && !replica->dismissed &&
                         !replica->hooks_due && replica->hook_error.empty();
    switch (dependency.condition) {
      case Condition::service_healthy: return running && replica->serving() && !replica->unconfirmed;
      case Condition::service_started:
        return running || (replica->exit && replica->exit->started && replica->exit->code && !replica->dismissed &&
                           !(replica->unwatched && restart_time(needed.policy.restart, *replica)));
      default: return succeeded(*replica) && replica->revision == needed.current.revision && !replica->dismissed;
    }
  };
  const auto gave_up = [&](const Replica* replica) {
    return replica->health == Health::unhealthy || (replica->exit && !restart_time(needed.policy.restart, *replica));
  };
  for (const auto& [number, slot] : slots_of(needed, replicas)) {
    if (number > needed.policy.replicas || std::any_of(slot.begin(), slot.end(), meets)) continue;
    if (dependency.optional && std::any_of(slot.begin(), slot.end(), gave_up)) continue;
    constexpr std::array<std::string_view, 3> awaited{"start", "be healthy", "complete"};
    return cat("waiting for ", needed.name, " to ", awaited.at(static_cast<size_t>(dependency.condition)));
  }
  return std::nullopt;
}

}  // namespace berth
