// SPDX-License-Identifier: Apache-2.0
// A controller's decision, as the node that carries it out stores it and reports on it.
#pragma once

#include "core/model/job.hpp"
#include "core/model/service_status.hpp"

namespace berth {

/// `stop` keeps the ended instance and its log. `unload` destroys and forgets it, and is final.
enum class DesiredState { run, stop, unload };
constexpr std::array<std::string_view, 3> names(DesiredState /*tag*/) { return {"run", "stop", "unload"}; }

/// What a controller wants of a decision now. It states a goal, so repeating it is safe.
struct Directive {
  int64_t generation = 1;  ///< Rises with each change. A node ignores one that is not newer than its own.
  DesiredState desired = DesiredState::run;
  int round = 0;              ///< When it rises, the instance is replaced whatever its restart policy.
  std::optional<int> signal;  ///< In place of a job's stop signal.

  void fields(auto& field) {
    field.required("generation", generation);
    field.required("want", desired);
    BERTH_FIELDS(field.optional, round, signal);
  }
};

/// One replica of a service, or one job.
struct Assignment : Directive {
  static constexpr std::string_view kind = record_kinds::assignment;

  std::string decision;
  std::string workload_kind;
  std::string project;
  std::string name;
  int replica = 1;
  int64_t sequence = 0;  ///< A later decision has a higher one.
  Tier tier = Tier::discovered;
  Version version;  ///< For a job, without a spec.
  ServicePolicy policy;
  ServicePorts published;  ///< The node's choices.
  std::string volume_tag;
  bool replaces = false;  ///< It comes in place of another, which may be on another node.

  [[nodiscard]] std::string key() const { return cat(project, '/', name); }
  [[nodiscard]] bool is_job() const { return workload_kind == job_kind; }

  void fields(auto& field) {
    Directive::fields(field);
    field.required("decision", decision);
    field.required("kind", workload_kind);
    field.required("project", project);
    field.optional("name", name);
    BERTH_FIELDS(field.always, replica, sequence);
    BERTH_FIELDS(field.required, tier, version);
    field.always("policy", policy);
    BERTH_FIELDS(field.optional, published, volume_tag, replaces);
  }
};

struct AssignmentReport {
  std::string decision;
  int64_t generation = 0;
  int round = 0;
  Resources resources;
  std::optional<ReplicaStatus> row;
  Rollout rollout = Rollout::working;
  bool serving = false;
  bool proven = false;
  bool over = false;  ///< Nothing of it runs, and the node will start nothing unless it is told to.
  std::optional<ExitRecord> exit;
  std::optional<Job> job;
  std::string address;  ///< Its container's, even while that is not running.
  std::string hostname;
  std::string volume_tag;
  bool warming = false;      ///< Though it serves, it is to get traffic only if no other does.
  bool diverted = false;     ///< Its address is to lead to other replicas, if any serves.
  bool unconfirmed = false;  ///< As in its ReplicaRecord, like the next.
  bool hooks_due = false;
  bool resting = false;     ///< The delay between the steps of an update has not yet passed.
  bool unanswered = false;  ///< Its backend has long been unable to say what became of it.

  void fields(auto& field) {
    BERTH_FIELDS(field.required, decision, generation);
    field.optional("round", round);
    field.always("demand", resources);
    BERTH_FIELDS(field.optional, row, rollout, serving, proven, over, exit, job, address, hostname, volume_tag, warming,
                 diverted, unconfirmed, hooks_due, resting, unanswered);
  }
};

}  // namespace berth
