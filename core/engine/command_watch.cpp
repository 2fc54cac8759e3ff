// SPDX-License-Identifier: Apache-2.0
#include "core/engine/command_watch.hpp"

namespace berth::engine {
namespace {

/// A daemon that has just started knows nothing of its instances for a moment, and a launch is tried again after 1 s.
constexpr std::chrono::seconds longest_passing_obstacle{2};

}  // namespace

CommandWatch::CommandWatch(ServiceApi& services, policy::Command what, ReplicaRef which)
    : services_(services), what_(what), which_(std::move(which)) {
  for (const ServiceStatus& status : services_.statuses(which_.project)) {
    for (const ReplicaStatus& row : status.replicas) earlier_instances_.insert(row.instance);
  }
  earlier_instances_.insert("");
}

bool CommandWatch::is_in_line(const ServiceRecord& record) {
  Strings needed;
  for (const auto& [name, dependency] : record.policy.depends_on) needed.push_back(name);
  bool any_working = false;
  for (size_t index = 0; index < needed.size(); ++index) {
    const auto status = statuses_.find(needed[index]);
    if (status == statuses_.end()) continue;
    const ServiceRecord dependency = services_.find(which_.project, needed[index]).value_or({});
    if (status->second.rollout == Rollout::settled && !dependency.restart.active()) continue;
    if (status->second.rollout == Rollout::failed) return false;
    any_working = any_working || std::ranges::none_of(status->second.replicas, &ReplicaStatus::blocked);
    for (const auto& [name, unused] : dependency.policy.depends_on) {
      if (!contains(needed, name)) needed.push_back(name);
    }
  }
  return any_working;
}

Result<std::optional<std::string>> CommandWatch::look_at(const ServiceRecord& record, bool& done) {
  using enum ReplicaState;
  const ServiceStatus& status = statuses_.at(record.shown_name());
  const bool stops = what_ == policy::Command::stop;
  if (!stops && !record.restart.failure.empty())
    return fail(Status::failed, "service ", status.name, " was only partly restarted: ", record.restart.failure);

  const bool owed = what_ == policy::Command::restart && record.restart_owed;
  done = done && !owed && (what_ != policy::Command::restart || record.restart.waiting.empty());
  std::optional<std::string> obstacle;
  if (owed && !is_in_line(record)) obstacle = status.reason;
  for (const ReplicaStatus& row : status.replicas) {
    if (status.name == which_.service && !which_.covers(row.replica)) continue;
    const bool has_run = !earlier_instances_.contains(row.instance);
    const bool out_of_sight = row.state == unknown || (row.state == lost && !row.decision.empty() && !has_run);
    // One that has been started and has ended since is no business of the command's, as on Docker.
    const bool in_motion =
        stops ? contains(std::array{running, starting, stopping}, row.state)
              : contains(std::array{pending, starting, stopping, restarting}, row.state) && !(row.blocked && has_run);
    done = done && !in_motion && !out_of_sight;
    if (out_of_sight || (in_motion && row.blocked && !obstacle && !is_in_line(record))) obstacle = row.reason;
  }
  return obstacle;
}

Result<bool> CommandWatch::is_done(const Strings& affected) {
  // The records first, so that the rows are never from before a step that those show.
  std::vector<ServiceRecord> records;
  for (const std::string& name : affected) records.push_back(BERTH_TRY(services_.find(which_.project, name)));
  statuses_.clear();
  const bool stands_alone = records.size() == 1 && records.front().policy.depends_on.empty();
  for (ServiceStatus& status : services_.statuses_of(which_.project, stands_alone ? records.front().name : ""))
    statuses_[status.name] = std::move(status);
  bool done = true;
  std::optional<Error> held_up;
  for (const ServiceRecord& record : records) {
    if (!statuses_.contains(record.shown_name())) continue;
    if (const auto obstacle = BERTH_TRY(look_at(record, done)); obstacle && !held_up) {
      held_up =
          fail(Status::conflict, "service ", record.shown_name(), " has not ",
               what_ == policy::Command::stop ? "stopped" : "started", " yet: ", *obstacle, "; berth goes on trying");
    }
  }
  if (!held_up) held_up_until_.reset();
  if (held_up && !held_up_until_) held_up_until_ = Deadline::in(longest_passing_obstacle);
  if (held_up && held_up_until_->passed()) return *held_up;
  return done;
}

}  // namespace berth::engine
