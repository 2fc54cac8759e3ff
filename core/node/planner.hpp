// The reconciler's decisions. Nothing here has a clock, a socket or a side effect.
#pragma once

#include <memory>
#include <span>

#include "core/model/assignment.hpp"

namespace berth {

struct Replica : ReplicaRecord {
  enum class Life { starting, unknown, running };
  Life life = Life::starting;  ///< Until it has an exit.
  bool unloaded = false;       ///< It is to be forgotten as soon as it has ended.

  bool lender_ended = false;  ///< An instance whose namespace it shares has.
  std::string check_failure;  ///< Of its last health check, while it is unhealthy.

  [[nodiscard]] bool live() const { return !exit; }
  /// Whether it runs, and no check speaks against it. One that the node has merely lost sight of still counts.
  [[nodiscard]] bool serving() const {
    return live() && started_ms != 0 && !dismissed && (health == Health::none || health == Health::healthy);
  }
  /// A replacement with no check may not be listening yet, so until it is proven it leaves the traffic to others.
  [[nodiscard]] bool warming() const { return replaces && !proven && health == Health::none; }
  /// Whether names and ports should lead to it before all that are not.
  [[nodiscard]] bool ready() const { return serving() && !warming(); }
  /// Whether its address should lead to the replicas that are ready, if any is.
  [[nodiscard]] bool diverted() const { return dismissed || (address_reused && !ready()); }
  /// When the delay between two steps of an update is over, if it was such a step.
  [[nodiscard]] int64_t rested_ms(const ServicePolicy& policy) const {
    return proven_ms != 0 && policy.update_delay_ms > 0 ? proven_ms + policy.update_delay_ms : 0;
  }
};

struct Step {
  enum class Kind {
    launch,  ///< A new instance of `replica`, at revision `text`, in the ended `instance`'s container if there is one.
    stop,
    forget,  ///< An ended instance, with its container.
    prove,
    halt,     ///< The update, for the reason in `text`.
    settle,   ///< The previous version is no longer needed.
    erase,    ///< The service.
    restart,  ///< Every replica that runs, as it is owed.
  };
  Kind kind;
  int replica = 0;
  std::string instance;
  std::string text;
  std::string decision;  ///< That a launch is for.
};

struct Surroundings {
  int64_t now_ms = 0;
  std::string blocked_by;        ///< What it is waiting for among its dependencies.
  bool dependents_live = false;  ///< Of those that are being removed too.
  bool room_for_one_more = true;
  bool has_dependants = false;
  bool lends_namespace = false;

  /// Takes another service of the same project into account.
  void note_neighbour(const ServiceRecord& service, const ServiceRecord& other);
};

struct Plan {
  std::vector<Step> steps;
  std::optional<int64_t> wake_ms;  ///< When the plan would change with nothing happening.
};

/// The steps that bring a service's instances towards its record. One in an unknown state is never replaced.
Plan plan(const ServiceRecord& service, std::span<const Replica> replicas, const Surroundings& surroundings);

using Assignments = std::map<std::string, std::shared_ptr<const Assignment>>;  // By decision.

/// For a service that a controller places. The node only keeps each decision's instance as its directive says.
Plan plan(const Assignments& assignments, std::span<const Replica> replicas, int64_t now_ms);

/// A program that fails on its settings does so within moments, and must not count as having come up.
inline constexpr int64_t time_to_settle_ms = 250;

/// When an ended instance's policy has it run again, if it does.
std::optional<int64_t> restart_time(const RestartPolicy& policy, const Replica& ended);
/// The count of short lives in a row, this ended one included.
int failures_through(const Replica& ended);

/// What a service that needs this one is still waiting for, if anything.
std::optional<std::string> unmet(const Dependency& dependency, const ServiceRecord& needed,
                                 std::span<const Replica> replicas);

}  // namespace berth
