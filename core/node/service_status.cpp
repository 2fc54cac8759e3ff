#include "core/model/units.hpp"
#include "core/node/service_view.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

/// A program that fails on its settings does so within moments, and must not count as having come up.
constexpr int64_t time_to_settle_ms = 250;
constexpr int failures_to_give_up_waiting = 4;

std::string cause_of(const ExitRecord& exit) {
  if (!exit.started || !exit.code) return exit.message;
  return exit.out_of_memory ? "it ran out of memory" : cat("it exited with code ", *exit.code);
}

class Describer {
 public:
  Describer(const Service& service, const std::string& node, int64_t now_ms)
      : service_(service),
        record_(service.record),
        node_(node),
        now_ms_(now_ms),
        status_{record_.project, record_.name, record_.current.spec.image, record_.current.image.digest,
                record_.current.backend} {}

  ServiceStatus run() {
    if (!record_.halted.empty()) judge(Rollout::failed, halt_reason());
    if (record_.previous || record_.removing)
      judge(Rollout::working, record_.removing ? "it is being removed" : "it is being updated");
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
      if (lacks_current && any_live)
        judge(Rollout::working, service_.blocked_by.empty() ? "it is being updated" : service_.blocked_by);
    }
    return std::move(status_);
  }

 private:
  [[nodiscard]] std::string halt_reason() const { return "the update is halted, since " + record_.halted; }
  [[nodiscard]] std::string waiting_for() const {
    return service_.obstacle ? service_.obstacle->message : service_.blocked_by;
  }

  /// The worst verdict stands, with the first reason for it.
  void judge(Rollout verdict, const std::string& reason) {
    if (status_.rollout == verdict || status_.rollout == Rollout::failed) return;
    status_.rollout = verdict;
    status_.reason = reason;
  }

  ReplicaStatus& add_row(int number, const Version& version, ReplicaState state, std::string reason, Rollout verdict) {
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
    if (contains(record_.stopped, number)) {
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
    if (replica.health == Health::unhealthy)
      return {ReplicaState::running, "its health check is failing", Rollout::failed};
    if (replica.health == Health::starting)
      return {ReplicaState::running, "its health check has not passed yet", Rollout::working};
    const bool settled =
        replica.proven || replica.health == Health::healthy || now_ms_ - replica.started_ms >= time_to_settle_ms;
    return {ReplicaState::running, record_.halted.empty() ? "" : halt_reason(),
            settled ? Rollout::settled : Rollout::working};
  }

  [[nodiscard]] Reading read_ended(const Replica& replica) const {
    const std::string cause = cause_of(*replica.exit);
    if (contains(record_.stopped, replica.replica))
      return {ReplicaState::stopped, "it was stopped; see `berth start`", Rollout::failed};
    if (!record_.halted.empty() && replica.revision == record_.current.revision && !replica.proven) {
      return {ReplicaState::failed, halt_reason(), Rollout::failed};
    }
    if (replica.dismissed) return {ReplicaState::restarting, waiting_for(), Rollout::working};
    if (const auto due = restart_time(record_.policy.restart, replica)) {
      const std::string next = *due > now_ms_ ? cat("restarting in ", format_duration(*due - now_ms_)) : waiting_for();
      return {ReplicaState::restarting, cat(cause, next.empty() ? "" : "; ", next),
              failures_through(replica) >= failures_to_give_up_waiting ? Rollout::failed : Rollout::working};
    }
    if (replica.exit->started && replica.exit->code == 0) return {ReplicaState::exited, cause, Rollout::settled};
    return {replica.exit->code ? ReplicaState::failed : ReplicaState::lost, cause, Rollout::failed};
  }

  void describe(const Replica& replica) {
    Reading reading = replica.live() ? read_live(replica) : read_ended(replica);
    ReplicaStatus& row = add_row(replica.replica, service_.version(replica.revision), reading.state,
                                 std::move(reading.reason), reading.verdict);
    row.instance = replica.instance;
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
  ServiceStatus status_;
};

}  // namespace

ServiceStatus status_of(const Service& service, const std::string& node, int64_t now_ms) {
  return Describer(service, node, now_ms).run();
}

}  // namespace berth
