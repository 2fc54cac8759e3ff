// SPDX-License-Identifier: Apache-2.0
#include "core/policy/services/planner.hpp"

#include "core/model/back_off.hpp"

namespace berth::policy {
namespace {

using Kind = Step::Kind;
using Slot = std::vector<const Replica*>;

/// With no health check, this long alive is all the evidence that a version works.
constexpr int64_t time_to_prove_ms = 2000;
/// A life this long clears the back-off.
constexpr int64_t long_life_ms = 10'000;
constexpr BackOff restart_back_off{100, 60'000};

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
  if ((replica.proven && !replica.rejoining) || !replica.serving() || replica.life != Replica::Life::running ||
      replica.hooks_due || !replica.hook_error.empty())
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
  const bool runs = assignment.desired == DesiredState::run;
  for (const Replica* replica : slot) {
    if (!runs || replica->round < assignment.round) stop(plan, *replica);
    if (!replica->live() && assignment.desired == DesiredState::unload)
      plan.steps.push_back({Kind::forget, replica->replica, replica->instance});
  }
  if (!runs) return;
  if (own != nullptr && own->live()) {
    // So that the controller hears of it.
    if (own->started_ms + shortest_life_ms > now_ms) wake_at(plan, own->started_ms + shortest_life_ms);
    if (own->rested_ms(assignment.policy) > now_ms) wake_at(plan, own->rested_ms(assignment.policy));
    return watch(plan, *own, now_ms);
  }
  if (own == nullptr || own->dismissed || own->round < assignment.round ||
      restart_is_due(plan, assignment.policy.restart, *own, now_ms)) {
    plan.steps.push_back({Kind::launch, assignment.replica, own != nullptr ? own->instance : "",
                          assignment.version.revision, assignment.decision});
  }
}

/// Why a replica that was restarted is not going to serve, if it is not.
std::optional<std::string> failure_of_restart(const Replica& replica) {
  if (replica.dismissed || replica.shut_down || replica.succeeded()) return {};
  if (replica.exit) return describe_exit(*replica.exit);
  if (!replica.hook_error.empty()) return replica.hook_error;
  if (replica.failing) return "the container is failing";
  return replica.health == Health::unhealthy ? std::optional("the container became unhealthy") : std::nullopt;
}

/// Nothing unless the restart can move on. A replica that does not serve has no need to wait for its turn.
Plan plan_restart(const ServiceRecord& service, const std::map<int, Slot>& slots, const PlanContext& context) {
  const bool begins = service.restart_owed && context.blocked_by.empty();
  if (!begins && !service.restart.active()) return {};
  const auto all_in = [&slots](int number, const auto& holds) {
    return !slots.contains(number) || std::ranges::all_of(slots.at(number), holds);
  };
  const auto any_in = [&all_in](int number, const auto& holds) { return !all_in(number, std::not_fn(holds)); };
  const auto is_unwanted = [&service](int number) {
    return service.removing || number > service.policy.replicas || contains(service.stopped, number);
  };

  RollingRestart next = begins ? RollingRestart{} : service.restart;
  for (int number = 1; begins && number <= service.policy.replicas; ++number) {
    if (any_in(number, &Replica::live)) next.waiting.push_back(number);
  }
  std::erase_if(next.waiting, is_unwanted);
  const auto is_back = [](const Replica* it) {
    return (it->running() && it->ready() && !it->hooks_due && it->hook_error.empty()) ||
           (it->succeeded() && !it->dismissed);
  };
  std::erase_if(next.under_way, [&](int number) { return is_unwanted(number) || any_in(number, is_back); });
  for (const int number : service.restart.under_way) {
    const bool open = contains(next.under_way, number) && !slots.at(number).empty();
    if (const auto why = open ? failure_of_restart(*slots.at(number).back()) : std::nullopt)
      next = {.failure = next.waiting.empty() ? "" : cat("replica ", number, " did not come back, since ", *why)};
  }

  Plan plan;
  const int limit = service.policy.update_parallelism;
  std::erase_if(next.waiting, [&](int number) {
    const bool has_turn = limit == 0 || std::ssize(next.under_way) < limit;
    if (!has_turn && any_in(number, &Replica::serving)) return false;
    if (!contains(next.under_way, number)) next.under_way.push_back(number);
    plan.steps.push_back({Kind::restart, number});
    return true;
  });
  if (begins || next != service.restart) plan.steps.push_back({.kind = Kind::note_restart, .progress = next});
  return plan;
}

class Planner {
 public:
  Planner(const ServiceRecord& service, std::span<const Replica> replicas, const PlanContext& context)
      : service_(service), context_(context), slots_(slots_of(service, replicas)) {
    if (service.removing && replicas.empty()) add({Kind::erase});
    // The instance that ran may be forgotten by the time that the update fails.
    const auto runs_current = [&service](const Replica& it) {
      return it.revision == service.current.revision && it.running();
    };
    if (service.previous && !service.data_changed && std::ranges::any_of(replicas, runs_current) &&
        may_have_changed_data(service, replicas))
      add({Kind::note_data});
  }

  Plan run() {
    if (!plan_.steps.empty()) return plan_;
    if (Plan restarts = plan_restart(service_, slots_, context_); !restarts.steps.empty()) return restarts;
    for (const auto& [number, slot] : slots_) {
      if (!wanted(number)) continue;
      if (auto reason = reason_to_halt(slot)) return {{{Kind::halt, number, {}, *std::move(reason)}}, {}};
      in_flight_ += (is_rolling_back() ? !has_proven(slot) : is_updating(slot) || is_resting(slot)) ? 1 : 0;
    }
    bool all_proven = true;
    for (const auto& [number, slot] : slots_) {
      const Replica* current = newest(slot, service_.current.revision);
      all_proven = all_proven && (!exists(number) || (current != nullptr && current->proven));
      wanted(number) ? fill(number, slot) : empty(number, slot);
    }
    if (service_.previous && all_proven && !service_.removing && !is_rolling_back()) add({Kind::complete});
    return plan_;
  }

 private:
  void add(Step step) { plan_.steps.push_back(std::move(step)); }
  [[nodiscard]] bool exists(int number) const { return !service_.removing && number <= service_.policy.replicas; }
  [[nodiscard]] bool wanted(int number) const { return exists(number) && !contains(service_.stopped, number); }

  [[nodiscard]] bool is_halted() const { return !service_.halted.empty() && service_.previous; }
  [[nodiscard]] bool is_rolling_back() const { return is_halted() && service_.policy.roll_back; }
  static bool has_proven(const Slot& slot) {
    return std::ranges::any_of(slot, [](const Replica* it) { return it->proven && it->worth_keeping(); });
  }

  /// Whether a slot is to run the version before, since its update has failed or has to wait.
  [[nodiscard]] bool goes_back(int number, const Slot& slot, const Replica* current) const {
    if (!service_.previous) return false;
    if (is_rolling_back()) return true;
    const bool is_waiting =
        current == nullptr && !context_.blocked_by.empty() && (!slot.empty() || context_.moving.contains(number));
    if (!is_waiting && (!is_halted() || (current != nullptr && current->proven))) return false;
    // On data that may have changed, only a replica that the update has not reached stays as it was.
    const Replica* old = newest(slot, service_.previous->revision);
    return !bars_the_way_back(service_) || (old != nullptr && (current == nullptr || old->worth_keeping()));
  }

  [[nodiscard]] std::optional<std::string> reason_to_halt(const Slot& slot) const {
    const Replica* tried = newest(slot, service_.current.revision);
    if (!service_.previous || !service_.halted.empty() || tried == nullptr || tried->proven || tried->dismissed)
      return {};
    if (!tried->hook_error.empty()) return tried->hook_error;
    if (tried->live())
      return tried->health == Health::unhealthy ? std::optional("the container became unhealthy") : std::nullopt;
    if (!tried->exit->code || tried->shut_down) return {};  // The machine's fault, not the version's.
    return describe_exit(*tried->exit);
  }

  [[nodiscard]] bool is_updating(const Slot& slot) const {
    const Replica* current = newest(slot, service_.current.revision);
    bool has_other = false;
    bool other_kept = false;
    for (const Replica* replica : slot) {
      has_other = has_other || replica->revision != service_.current.revision;
      other_kept = other_kept || (replica->revision != service_.current.revision && replica->worth_keeping());
    }
    return has_other && (current != nullptr ? !current->proven : !other_kept);
  }

  bool is_resting(const Slot& slot) {
    const Replica* current = newest(slot, service_.current.revision);
    if (current == nullptr || current->rested_ms(service_.policy) <= context_.now_ms) return false;
    wake_at(plan_, current->rested_ms(service_.policy));
    return true;
  }

  /// Two versions side by side could each do a scheduler's work, so they overlap only for the sake of a caller.
  [[nodiscard]] bool may_overlap(const Version& version) const {
    const ServicePolicy& policy = service_.policy;
    if (policy.stop_first || holds_exclusively(version.spec) || context_.lends_namespace) return false;
    return policy.start_first || !policy.ports.empty() || policy.replicas > 1 || context_.has_dependants;
  }

  void empty(int number, const Slot& slot) {
    for (const Replica* replica : slot) {
      if (!service_.removing || !context_.dependants_live) stop(plan_, *replica);
      if (!replica->live() && !exists(number)) add({Kind::forget, number, replica->instance});
    }
  }

  void fill(int number, const Slot& slot) {
    const Replica* current = newest(slot, service_.current.revision);
    const bool going_back = goes_back(number, slot, current);
    const Version& version = going_back ? *service_.previous : service_.current;
    const Replica* own = newest(slot, version.revision);
    const bool own_works = own != nullptr && own->proven && !own->dismissed;

    const Replica* stand_in = nullptr;  // Of another version, serving until `own` works.
    bool others_live = false;
    bool exclusive = !may_overlap(version);
    for (const Replica* other : slot) {
      if (other == own) continue;
      const bool failed_update = going_back && other->revision == service_.current.revision && !other->proven;
      const bool keep = other->worth_keeping() && !own_works && !failed_update && other->revision != version.revision;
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
    if (own != nullptr && own->live()) return watch(plan_, *own, context_.now_ms);
    if (!is_due(number, own, going_back)) return;
    if (stand_in != nullptr && ((going_back && !is_rolling_back()) || !take_turn(own))) return;
    if (others_live && (exclusive || !context_.room_for_one_more)) {
      if (stand_in != nullptr) stop(plan_, *stand_in);
      return;
    }
    add({Kind::launch, number, own != nullptr ? own->instance : "", version.revision});
  }

  /// Dependencies hold back a first start, and a return after the machine went down, but not an ordinary restart.
  bool is_due(int number, const Replica* ended, bool going_back) {
    if (ended == nullptr || ended->dismissed) {
      if (ended != nullptr && contains(service_.restart.under_way, number)) return true;
      const bool returns = going_back || (context_.moving.contains(number) && !service_.previous);
      return returns ? !context_.return_blocked : context_.blocked_by.empty();
    }
    if ((!ended->exit->code || ended->unwatched) && context_.return_blocked) return false;
    return restart_is_due(plan_, service_.policy.restart, *ended, context_.now_ms);
  }

  bool take_turn(const Replica* already_tried) {
    const int limit = service_.policy.update_parallelism;
    return already_tried != nullptr || limit == 0 || in_flight_++ < limit;
  }

  const ServiceRecord& service_;
  const PlanContext& context_;
  std::map<int, Slot> slots_;
  int in_flight_ = 0;
  Plan plan_;
};

}  // namespace

int failures_through(const Replica& ended) {
  const bool long_lived = ended.started_ms != 0 && ended.exit->time_ms - ended.started_ms >= long_life_ms;
  return ended.dismissed || ended.shut_down || long_lived ? 0 : ended.failures + 1;
}

std::optional<int64_t> restart_time(const RestartPolicy& policy, const Replica& ended) {
  if (policy.when == RestartWhen::no || (policy.when == RestartWhen::on_failure && ended.succeeded())) return {};
  if (policy.max_attempts > 0 && ended.restarts >= policy.max_attempts && ended.exit->code && !ended.shut_down)
    return {};
  const int64_t delay = restart_back_off.ms_after(failures_through(ended) - 1);
  return ended.exit->time_ms + std::max(delay, policy.delay_ms);
}

Plan plan(const ServiceRecord& service, std::span<const Replica> replicas, const PlanContext& context) {
  return Planner(service, replicas, context).run();
}

Plan plan(const Assignments& assignments, std::span<const Replica> replicas, int64_t now_ms) {
  std::map<std::string_view, Slot> slots;
  for (const Replica& replica : replicas) slots[replica.decision].push_back(&replica);
  Plan next;
  for (const auto& [decision, assignment] : assignments) follow(next, *assignment, slots[decision], now_ms);
  return next;
}

std::string describe_exit(const ExitRecord& exit) {
  if (!exit.started || !exit.code) return exit.message;
  return exit.out_of_memory ? "the container ran out of memory" : cat("the container exited with code ", *exit.code);
}

ServiceRecord record_after(const Service& service, const Step& step) {
  ServiceRecord record = service.record;
  if (step.kind == Kind::note_restart) {
    record.restart = step.progress;
    record.restart_owed = false;
  } else if (step.kind == Kind::halt) {
    record.halted = step.text.empty() ? "the container could not be started" : step.text;
    record.data_changed = record.data_changed || may_have_changed_data(record, service.replicas);
  } else if (step.kind == Kind::note_data) {
    record.data_changed = true;
  } else {
    record.previous.reset();
    record.halted.clear();
    record.data_changed = false;
  }
  return record;
}

}  // namespace berth::policy
