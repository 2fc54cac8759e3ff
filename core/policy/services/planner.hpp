// SPDX-License-Identifier: Apache-2.0
// The steps that bring a service's instances to what was asked for.
#pragma once

#include <memory>
#include <set>
#include <span>

#include "core/policy/services/service.hpp"

namespace berth::policy {

struct Step {
  enum class Kind {
    launch,  ///< A new instance of `replica`, at revision `text`, in the ended `instance`'s container if there is one.
    stop,
    forget,  ///< An ended instance, with its container.
    prove,
    halt,          ///< The update, for the reason in `text`.
    note_data,     ///< The current version runs, and may be changing the data of the one before.
    complete,      ///< The previous version is no longer needed.
    erase,         ///< The service.
    restart,       ///< The `replica`, whose turn it is.
    note_restart,  ///< The record's rolling restart is now as in `progress`, and none is owed.
  };
  Kind kind;
  int replica = 0;
  std::string instance;
  std::string text;
  std::string decision;  ///< That a launch is for.
  RollingRestart progress;
};

struct PlanContext {
  int64_t now_ms = 0;
  std::string blocked_by;        ///< What it is waiting for among its dependencies.
  bool dependants_live = false;  ///< Of those that are being removed too.
  bool room_for_one_more = true;
  bool has_dependants = false;
  bool lends_namespace = false;
  /// Whether they also hold back what has run before. That needs them to be up, but neither complete nor up to date.
  bool return_blocked = false;
  std::set<int> moving;  ///< Replicas that have run, and are leaving their node.
};

struct Plan {
  std::vector<Step> steps;
  std::optional<int64_t> wake_ms;  ///< When the plan would change with nothing happening.
};

/// The steps that bring a service's instances towards its record. One in an unknown state is never replaced.
Plan plan(const ServiceRecord& service, std::span<const Replica> replicas, const PlanContext& context);

/// For a service that a controller places. The node only keeps each decision's instance as its directive says.
Plan plan(const Assignments& assignments, std::span<const Replica> replicas, int64_t now_ms);

/// A program that fails on its settings does so within moments, and must not count as having come up.
inline constexpr int64_t shortest_life_ms = 250;

/// When an ended instance's policy has it run again, if it does.
std::optional<int64_t> restart_time(const RestartPolicy& policy, const Replica& ended);
/// The count of short lives in a row, this ended one included.
int failures_through(const Replica& ended);

std::string describe_exit(const ExitRecord& exit);

/// The record after a step that changes only that: halt, complete, note_data or note_restart.
ServiceRecord record_after(const Service& service, const Step& step);

}  // namespace berth::policy
