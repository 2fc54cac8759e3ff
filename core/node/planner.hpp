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

  [[nodiscard]] bool live() const { return !exit; }
  /// Whether names and ports should lead to it. One that the node has merely lost sight of keeps its traffic.
  [[nodiscard]] bool serving() const {
    return live() && started_ms != 0 && !dismissed && (health == Health::none || health == Health::healthy);
  }
};

struct Step {
  enum class Kind {
    launch,  ///< A new instance of `replica`, at revision `text`, in place of the ended `instance` if there is one.
    stop,
    forget,  ///< An ended instance, with its log.
    prove,
    halt,    ///< The update, for the reason in `text`.
    settle,  ///< The previous version is no longer needed.
    erase,   ///< The service.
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
