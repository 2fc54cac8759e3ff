// SPDX-License-Identifier: Apache-2.0
// core/policy: decisions, as functions of plain values. Nothing here has a clock, a socket or a store, so a node and a
// controller use the same code. This is a service, as those decisions see it.
#pragma once

#include <span>

#include <algorithm>
#include <functional>

#include "core/model/assignment.hpp"
#include "support/text.hpp"

namespace berth::policy {

/// One run of a health check.
struct CheckRun {
  int64_t began_ms = 0;
  int64_t ended_ms = 0;
  int exit_code = 0;  ///< -1 if it did not end by itself.
  std::string output;
};

/// In place of a replica's own signal and grace period.
struct StopOptions {
  std::optional<int> signal;
  std::optional<int64_t> grace_ms;
};

struct Replica : ReplicaRecord {
  enum class Life { starting, unknown, running };
  Life life = Life::starting;  ///< Until it has an exit.
  bool unloaded = false;       ///< It is to be forgotten as soon as it has ended.

  bool lender_ended = false;  ///< An instance whose namespace it shares has.
  bool launching = false;     ///< It has yet to be handed to its backend.
  bool unreachable = false;   ///< Its node does not answer.
  // At a controller, of an instance that its node is trying again.
  bool failing = false;
  bool unstarted = false;        ///< The last attempt ran nothing.
  std::string check_failure;     ///< Of its last health check, while it is unhealthy.
  std::string doubt;             ///< Why its backend cannot say what state it is in.
  bool unanswered = false;       ///< That has gone on for long.
  std::string message;           ///< What its backend last said of it.
  std::vector<CheckRun> checks;  ///< The last few, oldest first.
  int failed_checks = 0;         ///< In a row, of those that count.
  StopOptions stop_options;
  bool told_to_end = false;  ///< A user has sent it its stop signal.

  [[nodiscard]] bool live() const { return !exit; }
  [[nodiscard]] bool running() const { return live() && life == Life::running && !dismissed; }
  [[nodiscard]] bool succeeded() const { return exit && exit->started && exit->code == 0; }
  /// Whether an update may fall back on it.
  [[nodiscard]] bool worth_keeping() const { return live() && !dismissed && (proven || serving()); }
  /// Whether it runs, and no check speaks against it. One that the node has merely lost sight of still counts.
  [[nodiscard]] bool serving() const {
    return live() && started_ms != 0 && !dismissed && (health == Health::none || health == Health::healthy);
  }
  /// A newcomer with no check may not be listening yet, so until it is proven it leaves the traffic to others.
  [[nodiscard]] bool warming() const { return ((replaces && !proven) || rejoining) && health == Health::none; }
  /// Whether names and ports should lead to it before all that are not.
  [[nodiscard]] bool ready() const { return serving() && !warming(); }
  /// Whether its address should lead to the replicas that are ready, if any is.
  [[nodiscard]] bool diverted() const { return dismissed || ((address_reused || rejoining) && !ready()); }
  /// When the delay between two steps of an update is over, if it was such a step.
  [[nodiscard]] int64_t rested_ms(const ServicePolicy& policy) const {
    return proven_ms != 0 && policy.update_delay_ms > 0 ? proven_ms + policy.update_delay_ms : 0;
  }
};

using Assignments = std::map<std::string, std::shared_ptr<const Assignment>>;  // By decision.

struct Service {
  ServiceRecord record;
  std::vector<Replica> replicas;
  std::string blocked_by;
  std::optional<Error> obstacle;  ///< Why its last launch did not get as far as a start.
  Assignments assignments;        ///< If a controller places it. The record is then derived from these, and not stored.

  [[nodiscard]] bool placed() const { return !assignments.empty(); }
  [[nodiscard]] bool any_replica(const auto& matches) const { return std::ranges::any_of(replicas, matches); }
  /// The current version, unless another has that revision.
  [[nodiscard]] const Version& version(const std::string& revision) const;
  /// On a node, the ports that lead to this replica, which are those of its own version.
  [[nodiscard]] const ServicePorts& ports_of(const Replica& replica) const;
};

/// By key.
using ServiceMap = std::map<std::string, Service>;

/// Those of a project, or with an empty one all.
auto in_project(auto& services, const std::string& project) {
  struct Run {
    decltype(services.begin()) first, last;
    auto begin() const { return first; }
    auto end() const { return last; }
  };
  return project.empty() ? Run{services.begin(), services.end()}
                         : Run{services.lower_bound(project + '/'), services.lower_bound(project + char{'/' + 1})};
}

/// Whether a replica of the current version has been started with write access to what the one before mounts.
bool may_have_changed_data(const ServiceRecord& record, std::span<const Replica> replicas);
/// Whether a failed update must not bring the version before back.
inline bool bars_the_way_back(const ServiceRecord& record) { return record.data_changed && !record.policy.roll_back; }
/// Fails if a controller places it.
Result<> check_own(const Service& service);

/// Among a map's services, the one with this name. An empty project means any, so long as only one has the name.
Result<std::string> find_service(const auto& services, const auto& record_in, const std::string& project,
                                 const std::string& name) {
  Strings projects;
  std::string found;
  for (const auto& [key, service] : services) {
    const ServiceRecord& record = std::invoke(record_in, service);
    if (record.is_called(name) && (project.empty() || record.project == project)) {
      projects.push_back(record.project);
      found = record.key();
    }
  }
  if (projects.empty()) {
    return fail(Status::not_found, "there is no service ", quote(name), project.empty() ? "" : " in project ", project,
                "; see `berth ps`");
  }
  if (projects.size() > 1)
    return invalid("service ", name, " is in the projects ", join(projects), "; pick one with -p");
  return found;
}

}  // namespace berth::policy
