// SPDX-License-Identifier: Apache-2.0
#include "core/policy/services/status.hpp"

#include "core/model/back_off.hpp"
#include "core/model/syntax/units.hpp"
#include "core/policy/services/planner.hpp"

namespace berth::policy {
namespace {

constexpr int failures_to_give_up_waiting = 4;
constexpr const char* stopped_on_request = "the replica was stopped; see `berth start`";
constexpr const char* not_going_back =
    "; the version before is not started again, since this one may have changed its data (`berth rollback` does it "
    "anyway)";
constexpr const char* being_updated = "the service is being updated";

/// One replica's state, and what that means for its service.
struct Reading {
  ReplicaState state;
  std::string reason;
  Rollout verdict = Rollout::working;
  bool blocked = false;
};

/// All that a service's status has, wherever its replicas run.
class StatusBuilder {
 protected:
  explicit StatusBuilder(const Service& service)
      : service_(service),
        record_(service.record),
        waiting_for_(service.obstacle ? service.obstacle->message : service.blocked_by),
        status_{record_.project, record_.shown_name(), record_.current.spec.image, record_.current.image.digest,
                record_.current.backend} {
    status_.change = record_.change;
    if (!record_.halted.empty())
      judge(Rollout::failed, halt_reason() + (bars_the_way_back(record_) ? not_going_back : ""));
  }

  /// The worst verdict stands, with the first reason for it.
  void judge(Rollout verdict, const std::string& why) {
    if (verdict == Rollout::settled || status_.rollout == verdict || status_.rollout == Rollout::failed) return;
    status_.rollout = verdict;
    status_.reason = why;
  }

  void judge_update() { judge(Rollout::working, service_.blocked_by.empty() ? being_updated : service_.blocked_by); }
  void judge_record() {
    if (!record_.adopt_from.empty()) judge(Rollout::working, "the service is being adopted");
    if (record_.removing) judge(Rollout::working, "the service is being removed");
    if (record_.previous || record_.restart_owed) judge_update();
    if (!record_.restart.failure.empty())
      judge(Rollout::failed, "the service was only partly restarted: " + record_.restart.failure);
    if (!record_.restart.waiting.empty()) judge(Rollout::working, "the service is being restarted");
  }

  [[nodiscard]] std::string halt_reason() const { return "the update is halted, since " + record_.halted; }
  /// Whether ended replicas of the version before are going to run again.
  [[nodiscard]] bool falls_back() const { return !record_.halted.empty() && !bars_the_way_back(record_); }
  [[nodiscard]] int wanted_replicas() const { return record_.removing ? 0 : record_.policy.replicas; }
  [[nodiscard]] Reading waiting(ReplicaState state) const {
    const bool is_hopeless = service_.obstacle && service_.obstacle->is(backend_failing);
    return {state, waiting_for_, is_hopeless ? Rollout::failed : Rollout::working,
            service_.obstacle || !service_.blocked_by.empty()};
  }
  [[nodiscard]] Reading read_absent(bool stopped) const {
    if (stopped) return {ReplicaState::stopped, stopped_on_request, Rollout::failed};
    Reading pending = waiting(ReplicaState::pending);
    if (service_.obstacle && service_.obstacle->status != Status::unavailable) pending.verdict = Rollout::failed;
    return pending;
  }

  [[nodiscard]] ReplicaStatus blank_row(int number, const Version& version) const {
    return {.project = record_.project,
            .name = record_.shown_name(),
            .replica = number,
            .backend = version.backend,
            .image = version.spec.image,
            .revision = version.revision,
            .ports = version.ports.value_or(record_.published),
            .expose = record_.policy.expose,
            .labels = record_.policy.labels};
  }

  void add(ReplicaStatus row, const Reading& reading) {
    if (reading.verdict != Rollout::settled)
      judge(reading.verdict, reading.reason.empty() ? cat("the replica is ", name_of(reading.state)) : reading.reason);
    std::tie(row.state, row.reason, row.blocked) = std::tie(reading.state, reading.reason, reading.blocked);
    if (row.reason.empty() && row.revision != record_.current.revision && !service_.blocked_by.empty())
      row.reason = "the update is held up: " + service_.blocked_by;
    status_.replicas.push_back(std::move(row));
  }

  const Service& service_;
  const ServiceRecord& record_;
  const std::string waiting_for_;
  ServiceStatus status_;
};

/// Reads a node's own instances.
class LocalStatus : StatusBuilder {
 public:
  LocalStatus(const Service& service, const NodeView& node) : StatusBuilder(service), node_(node) {}

  std::vector<AssignmentReport> report() {
    std::map<std::string_view, const Replica*> newest;
    for (const Replica& replica : service_.replicas) newest[replica.decision] = &replica;
    std::vector<AssignmentReport> reports;
    for (const auto& [decision, assignment] : service_.assignments) {
      if (newest.contains(decision) || assignment->desired != DesiredState::unload)
        reports.push_back(report_on(*assignment, newest[decision]));
    }
    return reports;
  }

  ServiceStatus run() {
    if (service_.placed()) {
      report();
      std::ranges::stable_sort(status_.replicas, {}, &ReplicaStatus::replica);
      return std::move(status_);
    }
    judge_record();
    std::map<int, std::map<std::string, const Replica*>> newest;  // By replica and revision.
    for (int number = 1; number <= wanted_replicas(); ++number) newest[number];
    for (const Replica& replica : service_.replicas) newest[replica.replica][replica.revision] = &replica;
    for (const auto& [number, versions] : newest) {
      const bool lacks_current = !versions.contains(record_.current.revision) && record_.halted.empty();
      const bool stopped = contains(record_.stopped, number);
      bool any_live = false;
      for (const auto& [revision, replica] : versions) {
        any_live = any_live || replica->live();
        const bool is_last = !record_.halted.empty() && !versions.contains(record_.current.revision);
        if (replica->live() || revision == record_.current.revision || falls_back() || is_last)
          describe(number, replica, stopped, record_.policy);
      }
      if (lacks_current && number <= wanted_replicas() && (!any_live || service_.obstacle))
        describe(number, nullptr, stopped, record_.policy);
      if (lacks_current && any_live) judge_update();
    }
    return std::move(status_);
  }

 private:
  AssignmentReport report_on(const Assignment& assignment, const Replica* own) {
    const bool runs = assignment.desired == DesiredState::run;
    std::optional<Replica> outdated;  // The planner is about to dismiss it.
    if (own != nullptr && (own->round < assignment.round || !runs)) {
      own = &outdated.emplace(*own);
      outdated->dismissed = true;
    }
    const Rollout verdict = describe(assignment.replica, own, !runs, assignment.policy);
    ReplicaStatus& row = status_.replicas.back();
    row.decision = assignment.decision;
    row.revision = assignment.version.revision;
    AssignmentReport report{.decision = assignment.decision,
                            .generation = assignment.generation,
                            .round = assignment.round,
                            .resources = resources_of(assignment.version.spec),
                            .row = row,
                            .rollout = verdict,
                            .over = row.is_over()};
    if (own == nullptr) return report;
    report.serving = own->serving();
    report.proven = own->proven;
    // The end of one that is only being replaced, or coming back after a reboot, is no news for the controller.
    if ((!own->dismissed && !own->shut_down) || !runs || (own->shut_down && row.is_over())) report.exit = own->exit;
    report.address = own->address;
    report.hostname = own->hostname;
    report.volume_tag = own->volume_tag;
    report.warming = own->warming();
    report.diverted = own->diverted();
    report.unconfirmed = own->unconfirmed;
    report.hooks_due = own->hooks_due || !own->hook_error.empty();
    report.resting = own->rested_ms(assignment.policy) > node_.now_ms;
    report.unanswered = own->unanswered;
    return report;
  }

  [[nodiscard]] Reading read_live(const Replica& replica) const {
    using enum ReplicaState;
    const Rollout hope = replica.unanswered ? Rollout::failed : Rollout::working;
    const std::string blind = cat("backend ", replica.backend, " cannot say what state the container is in");
    if (replica.life == Replica::Life::unknown)
      return {unknown, replica.doubt.empty() ? blind : cat(blind, " (", replica.doubt, ')'), hope};
    if (replica.dismissed) return {stopping, replica.doubt, hope};
    if (replica.life == Replica::Life::starting) return {starting, replica.doubt, hope};
    if (!replica.doubt.empty()) return {running, replica.doubt, hope};
    if (replica.paused) return {running, "the container is paused", Rollout::settled};
    if (replica.lender_ended) return {running, "a service whose namespace it shares is not running", Rollout::settled};
    if (!replica.hook_error.empty()) return {running, replica.hook_error, Rollout::failed};
    if (replica.health == Health::unhealthy) {
      const std::string& failure = replica.check_failure;
      return {running, cat("the health check is failing", failure.empty() ? "" : ": ", failure), Rollout::failed};
    }
    if (replica.hooks_due) return {running, "the post_start hook has not finished"};
    if (replica.health == Health::starting) return {running, "the health check has not passed yet"};
    // One with data of its own may be setting that up, behind a temporary server.
    if (replica.unconfirmed && replica.has_volumes)
      return {running, "the health check has passed only ahead of its interval"};
    const bool up =
        replica.health == Health::healthy || std::abs(node_.now_ms - replica.started_ms) >= shortest_life_ms;
    return {running,
            !record_.halted.empty() && (replica.proven || replica.revision != record_.current.revision)
                ? "the replica stays as it was; " + halt_reason()
            : replica.fresh_root ? cat("backend ", replica.backend, " gives the container fresh files at each start")
                                 : "",
            up ? Rollout::settled : Rollout::working};
  }

  [[nodiscard]] Reading read_ended(const Replica& replica, const RestartPolicy& policy) const {
    using enum ReplicaState;
    const std::string cause =
        replica.shut_down ? "the container was stopped when its machine shut down" : describe_exit(*replica.exit);
    if (falls_back() && replica.revision == record_.current.revision && (!replica.proven || record_.policy.roll_back))
      return {failed, halt_reason(), Rollout::failed};
    if (replica.dismissed) return waiting(restarting);
    if (const auto due = restart_time(policy, replica)) {
      const std::string next =
          *due > node_.now_ms ? cat("restarting in ", format_duration(*due - node_.now_ms)) : waiting_for_;
      return {restarting, cat(cause, next.empty() ? "" : "; ", next),
              failures_through(replica) >= failures_to_give_up_waiting ? Rollout::failed : Rollout::working, true};
    }
    if (replica.succeeded()) return {exited, cause, Rollout::settled};
    return {replica.shut_down ? exited : replica.exit->code ? failed : lost, cause, Rollout::failed};
  }

  /// With no replica, the row is for one that has yet to be launched.
  Rollout describe(int number, const Replica* replica, bool stopped, const ServicePolicy& policy) {
    const bool live = replica != nullptr && replica->live();
    Reading reading = live                            ? read_live(*replica)
                      : replica == nullptr || stopped ? read_absent(stopped)
                                                      : read_ended(*replica, policy.restart);
    ReplicaStatus row = blank_row(number, replica != nullptr ? service_.version(replica->revision) : record_.current);
    row.node = node_.id;
    if (replica != nullptr) fill_in(row, reading.reason, *replica);
    add(std::move(row), reading);
    return reading.verdict;
  }

  void fill_in(ReplicaStatus& row, std::string& reason, const Replica& replica) const {
    auto port = node_.refused.find(replica.address);
    for (const LinkAddress& own : replica.addresses)
      if (port == node_.refused.end()) port = node_.refused.find(own.address);
    if (port != node_.refused.end() && !replica.group.host_access) {
      reason += cat(reason.empty() ? "" : "; ", "the node refused its connection to port ", port->second,
                    "; to allow it, set x-berth.host_access, or add host-gateway to extra_hosts");
    }
    row.instance = replica.instance;
    row.container = replica.container;
    row.revision = replica.revision;
    row.backend = replica.backend;
    row.restarts = replica.restarts;
    if (replica.exit) row.exit_code = replica.exit->code;
    if (!replica.live()) return;
    if (!replica.message.empty()) reason += cat(reason.empty() ? "" : "; ", replica.message);
    row.health = replica.health;
    row.ip = replica.address.empty() ? replica.own.address : replica.address;
    row.ports = replica.own.ports.empty() ? service_.ports_of(replica) : from_backend_ports(replica.own.ports);
    for (const LinkAddress& own : replica.addresses) row.addresses.push_back(own.address);
    if (row.addresses.empty() && !row.ip.empty()) row.addresses = {row.ip};
  }

  const NodeView& node_;
};

/// Reads what nodes have reported, in the light of what has been decided or has happened since.
class ClusterStatus : StatusBuilder {
 public:
  explicit ClusterStatus(const Service& service) : StatusBuilder(service) {}

  ServiceStatus run(const std::vector<PlacementView>& placements) {
    if (service_.obstacle) judge(read_absent(false).verdict, waiting_for_);
    judge_record();
    std::map<int, std::vector<const PlacementView*>> slots;
    for (int number = 1; number <= wanted_replicas(); ++number) slots[number];
    for (const PlacementView& view : placements) {
      const Placement& placement = *view.placement;
      const bool unloaded = placement.desired == DesiredState::unload;
      if (unloaded && placement.movable && !view.answering) continue;  // A surplus copy.
      const bool outdated = placement.revision != record_.current.revision && record_.halted.empty();
      if (outdated) judge(Rollout::working, being_updated);
      const bool left_behind = placement.revision != record_.current.revision && !falls_back() &&
                               (outdated || placement.desired != DesiredState::run);
      if (!placement.ended() || (!left_behind && !unloaded)) slots[placement.replica].push_back(&view);
    }
    for (const auto& [number, slot] : slots) {
      for (const PlacementView* view : slot) describe(*view);
      if (slot.empty()) add(blank_row(number, record_.current), read_absent(contains(record_.stopped, number)));
    }
    return std::move(status_);
  }

 private:
  [[nodiscard]] Reading read(const PlacementView& view, const ReplicaStatus& reported) const {
    using enum ReplicaState;
    const Placement& placement = *view.placement;
    const auto& report = placement.report;
    const bool runs = placement.desired == DesiredState::run;
    if (is_out_of_sight(view)) {
      const std::string stays = view.reason_to_stay ? ", and it stays there, since " + *view.reason_to_stay : "";
      return {view.lost && placement.delivered ? lost : unknown,
              cat("the replica's node is ", view.lost ? "lost" : "unreachable", stays),
              view.reason_to_stay ? Rollout::failed : Rollout::working};
    }
    if (!view.objection.empty())
      return {reported.state, "the node refused a change: " + view.objection, Rollout::failed, true};
    if (!runs && !placement.ended()) return {stopping};
    if (!runs && !contains(record_.stopped, placement.replica)) {
      const bool halted = !record_.halted.empty() && placement.revision == record_.current.revision;
      return halted ? Reading{failed, halt_reason()} : waiting(restarting);
    }
    if (!report || report->round < placement.round) return {report ? restarting : starting};
    // In these states a node gives a reason only if something holds the replica up.
    const bool held_up = (reported.state == pending || reported.state == restarting) && !reported.reason.empty();
    return {reported.state, reported.reason,
            report->generation < placement.generation ? Rollout::working : report->rollout, held_up};
  }

  static bool is_out_of_sight(const PlacementView& view) {
    return view.tried && !view.answering && !view.placement->ended();
  }

  void describe(const PlacementView& view) {
    const Placement& placement = *view.placement;
    const auto& report = placement.report;
    ReplicaStatus row = report && report->row ? *report->row : blank_row(placement.replica, record_.current);
    std::tie(row.project, row.name, row.replica) = std::tie(record_.project, record_.name, placement.replica);
    row.node = placement.node;
    row.decision = placement.decision;
    row.revision = placement.revision;
    row.reschedules = placement.reschedules;
    if (is_out_of_sight(view)) row.health = Health::none;
    add(row, read(view, row));
  }
};

}  // namespace

ServiceStatus status_of(const Service& service, const NodeView& node) { return LocalStatus(service, node).run(); }

void await_completions(std::vector<ServiceStatus>& statuses, const ServiceRecords& records) {
  std::set<std::string> awaited;
  for (const ServiceRecord* record : records) {
    for (const auto& [name, dependency] : record->policy.depends_on) {
      if (dependency.condition == Condition::service_completed_successfully && !record->removing)
        awaited.insert(cat(record->project, '/', name));
    }
  }
  for (ServiceStatus& status : statuses) {
    if (status.rollout != Rollout::settled || !awaited.contains(cat(status.project, '/', status.name))) continue;
    if (std::ranges::count(status.replicas, ReplicaState::running, &ReplicaStatus::state) == 0) continue;
    status.rollout = Rollout::working;
    status.reason = "the service has not completed yet";
  }
}

std::vector<AssignmentReport> reports_of(const Service& service, const NodeView& node) {
  return LocalStatus(service, node).report();
}

ServiceStatus status_of(const Service& service, const std::vector<PlacementView>& placements) {
  return ClusterStatus(service).run(placements);
}

}  // namespace berth::policy
