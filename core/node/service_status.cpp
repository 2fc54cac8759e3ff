#include "core/model/units.hpp"
#include "core/node/service_view.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

constexpr int failures_to_give_up_waiting = 4;

std::string cause_of(const ExitRecord& exit) {
  if (!exit.started || !exit.code) return exit.message;
  return exit.out_of_memory ? "it ran out of memory" : cat("it exited with code ", *exit.code);
}

class Describer {
 public:
  Describer(const Service& service, const std::string& node, int64_t now_ms, const RefusedPorts& refused)
      : service_(service),
        record_(service.record),
        node_(node),
        now_ms_(now_ms),
        refused_(refused),
        status_{record_.project, record_.name, record_.current.spec.image, record_.current.image.digest,
                record_.current.backend} {}

  std::vector<AssignmentReport> report() {
    std::map<std::string_view, const Replica*> newest;
    for (const Replica& replica : service_.replicas) newest[replica.decision] = &replica;
    std::vector<AssignmentReport> reports;
    for (const auto& [decision, assignment] : service_.assignments) {
      if (newest.contains(decision) || assignment->want != Want::unload)
        reports.push_back(report_on(*assignment, newest[decision]));
    }
    return reports;
  }

  ServiceStatus run() {
    if (service_.placed()) {
      report();
      std::stable_sort(status_.replicas.begin(), status_.replicas.end(),
                       [](const ReplicaStatus& a, const ReplicaStatus& b) { return a.replica < b.replica; });
      return std::move(status_);
    }
    if (!record_.halted.empty()) judge(Rollout::failed, halt_reason());
    const std::string updating = service_.blocked_by.empty() ? "it is being updated" : service_.blocked_by;
    if (record_.previous || record_.removing || record_.restart_owed)
      judge(Rollout::working, record_.removing ? "it is being removed" : updating);
    std::map<int, std::map<std::string, const Replica*>> newest;  // By replica and revision.
    for (int number = 1; number <= record_.policy.replicas && !record_.removing; ++number) newest[number];
    for (const Replica& replica : service_.replicas) newest[replica.replica][replica.revision] = &replica;
    for (const auto& [number, versions] : newest) {
      const bool lacks_current = !versions.contains(record_.current.revision) && record_.halted.empty();
      bool any_live = false;
      for (const auto& [revision, replica] : versions) {
        any_live = any_live || replica->live();
        if (replica->live() || revision == record_.current.revision || !record_.halted.empty()) describe(*replica);
      }
      if (lacks_current && number <= record_.policy.replicas && !record_.removing && (!any_live || service_.obstacle))
        describe_absent(number);
      if (lacks_current && any_live) judge(Rollout::working, updating);
    }
    return std::move(status_);
  }

 private:
  [[nodiscard]] std::string halt_reason() const { return "the update is halted, since " + record_.halted; }
  [[nodiscard]] std::string waiting_for() const {
    return service_.obstacle ? service_.obstacle->message : service_.blocked_by;
  }

  void judge(Rollout verdict, const std::string& reason) { status_.judge(verdict, reason); }
  [[nodiscard]] bool is_stopped(int number) const {
    return assignment_ != nullptr ? assignment_->want != Want::run : contains(record_.stopped, number);
  }

  AssignmentReport report_on(const Assignment& assignment, const Replica* own) {
    assignment_ = &assignment;
    std::optional<Replica> outdated;  // The planner is about to dismiss it.
    if (own != nullptr && (own->round < assignment.round || assignment.want != Want::run)) {
      own = &outdated.emplace(*own);
      outdated->dismissed = true;
    }
    own != nullptr ? describe(*own) : describe_absent(assignment.replica);
    ReplicaStatus& row = status_.replicas.back();
    row.decision = assignment.decision;
    row.revision = assignment.version.revision;
    // The end of one that is only being replaced is no news for the controller.
    const bool reports_exit = own != nullptr && !(own->dismissed && assignment.want == Want::run);
    AssignmentReport report{.decision = assignment.decision,
                            .generation = assignment.generation,
                            .round = assignment.round,
                            .demand = demand_of(assignment.version.spec),
                            .row = row,
                            .rollout = last_verdict_,
                            .serving = own != nullptr && own->serving(),
                            .proven = own != nullptr && own->proven,
                            .over = row.state >= ReplicaState::stopped && row.state != ReplicaState::unknown,
                            .exit = reports_exit ? own->exit : std::nullopt};
    if (own == nullptr) return report;
    report.address = own->address;
    report.hostname = own->hostname;
    report.volume_tag = own->volume_tag;
    report.warming = own->warming();
    report.diverted = own->diverted();
    report.unconfirmed = own->unconfirmed;
    report.hooks_due = own->hooks_due || !own->hook_error.empty();
    report.resting = own->rested_ms(assignment.policy) > now_ms_;
    return report;
  }

  ReplicaStatus& add_row(int number, const Version& version, ReplicaState state, std::string reason, Rollout verdict) {
    last_verdict_ = verdict;
    if (verdict != Rollout::settled) judge(verdict, reason.empty() ? cat("it is ", name_of(state)) : reason);
    return status_.replicas.emplace_back(ReplicaStatus{.project = record_.project,
                                                       .name = record_.name,
                                                       .replica = number,
                                                       .state = state,
                                                       .reason = std::move(reason),
                                                       .backend = version.backend,
                                                       .node = node_,
                                                       .image = version.spec.image,
                                                       .revision = version.revision,
                                                       .ports = record_.published,
                                                       .expose = record_.policy.expose,
                                                       .labels = record_.policy.labels});
  }

  void describe_absent(int number) {
    if (is_stopped(number)) {
      add_row(number, record_.current, ReplicaState::stopped, "it was stopped; see `berth start`", Rollout::failed);
    } else {
      const bool hopeless = service_.obstacle && service_.obstacle->status != Status::unavailable;
      add_row(number, record_.current, ReplicaState::pending, waiting_for(),
              hopeless ? Rollout::failed : Rollout::working);
    }
  }

  struct Reading {
    ReplicaState state;
    std::string reason;
    Rollout verdict;
  };

  [[nodiscard]] Reading read_live(const Replica& replica) const {
    if (replica.life == Replica::Life::unknown) {
      return {ReplicaState::unknown, cat("backend ", replica.backend, " cannot say what state it is in"),
              Rollout::working};
    }
    if (replica.dismissed) return {ReplicaState::stopping, {}, Rollout::working};
    if (replica.life == Replica::Life::starting) return {ReplicaState::starting, {}, Rollout::working};
    const auto running = [](std::string reason, Rollout verdict) {
      return Reading{ReplicaState::running, std::move(reason), verdict};
    };
    if (replica.lender_ended) return running("a service whose namespace it shares is not running", Rollout::settled);
    if (!replica.hook_error.empty()) return running(replica.hook_error, Rollout::failed);
    if (replica.health == Health::unhealthy) {
      const std::string& failure = replica.check_failure;
      return running(cat("its health check is failing", failure.empty() ? "" : ": ", failure), Rollout::failed);
    }
    if (replica.hooks_due) return running("its post_start hook has not finished", Rollout::working);
    if (replica.health == Health::starting) return running("its health check has not passed yet", Rollout::working);
    // One with data of its own may be setting that up, behind a temporary server.
    if (replica.unconfirmed && replica.has_volumes)
      return running("its health check has passed only ahead of its interval", Rollout::working);
    const bool settled =
        replica.health == Health::healthy || std::abs(now_ms_ - replica.started_ms) >= time_to_settle_ms;
    return running(!record_.halted.empty() ? "it stays as it was; " + halt_reason()
                   : replica.fresh_root    ? cat("backend ", replica.backend, " gives it fresh files at each start")
                                           : "",
                   settled ? Rollout::settled : Rollout::working);
  }

  [[nodiscard]] Reading read_ended(const Replica& replica) const {
    const std::string cause = cause_of(*replica.exit);
    if (is_stopped(replica.replica))
      return {ReplicaState::stopped, "it was stopped; see `berth start`", Rollout::failed};
    if (!record_.halted.empty() && replica.revision == record_.current.revision && !replica.proven) {
      return {ReplicaState::failed, halt_reason(), Rollout::failed};
    }
    if (replica.dismissed) return {ReplicaState::restarting, waiting_for(), Rollout::working};
    if (const auto due =
            restart_time((assignment_ != nullptr ? assignment_->policy : record_.policy).restart, replica)) {
      const std::string next = *due > now_ms_ ? cat("restarting in ", format_duration(*due - now_ms_)) : waiting_for();
      return {ReplicaState::restarting, cat(cause, next.empty() ? "" : "; ", next),
              failures_through(replica) >= failures_to_give_up_waiting ? Rollout::failed : Rollout::working};
    }
    if (replica.exit->started && replica.exit->code == 0) return {ReplicaState::exited, cause, Rollout::settled};
    return {replica.exit->code ? ReplicaState::failed : ReplicaState::lost, cause, Rollout::failed};
  }

  void describe(const Replica& replica) {
    Reading reading = replica.live() ? read_live(replica) : read_ended(replica);
    if (const auto refusal = refused_.find(replica.address); refusal != refused_.end() && !replica.group.host_access) {
      reading.reason +=
          cat(reading.reason.empty() ? "" : "; ", "the node refused its connection to port ", refusal->second,
              "; to allow it, set x-berth.host_access, or add host-gateway to extra_hosts");
    }
    ReplicaStatus& row = add_row(replica.replica, service_.version(replica.revision), reading.state,
                                 std::move(reading.reason), reading.verdict);
    row.instance = replica.instance;
    row.container = replica.container;
    row.revision = replica.revision;
    row.backend = replica.backend;
    row.restarts = replica.restarts;
    if (replica.exit) row.exit_code = replica.exit->code;
    if (!replica.live()) return;
    row.health = replica.health;
    row.ip = replica.address.empty() ? replica.own.address : replica.address;
    if (!replica.own.ports.empty()) row.ports = replica.own.ports;
  }

  const Service& service_;
  const ServiceRecord& record_;
  const std::string& node_;
  int64_t now_ms_;
  const RefusedPorts& refused_;
  ServiceStatus status_;
  const Assignment* assignment_ = nullptr;  ///< The one in hand.
  Rollout last_verdict_ = Rollout::settled;
};

}  // namespace

const Version& Service::version(const std::string& revision) const {
  if (record.current.revision == revision) return record.current;
  if (record.previous && record.previous->revision == revision) return *record.previous;
  for (const auto& [decision, assignment] : assignments) {
    if (assignment->version.revision == revision) return assignment->version;
  }
  return record.current;
}

void ServiceStatus::judge(Rollout verdict, const std::string& why) {
  if (verdict == Rollout::settled || rollout == verdict || rollout == Rollout::failed) return;
  rollout = verdict;
  reason = why;
}

std::vector<AssignmentReport> reports_of(const Service& service, const std::string& node, int64_t now_ms,
                                         const RefusedPorts& refused) {
  return Describer(service, node, now_ms, refused).report();
}

ServiceStatus status_of(const Service& service, const std::string& node, int64_t now_ms, const RefusedPorts& refused) {
  return Describer(service, node, now_ms, refused).run();
}

}  // namespace berth
