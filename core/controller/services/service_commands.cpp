// SPDX-License-Identifier: Apache-2.0
#include "core/controller/services/service_commands.hpp"

#include "core/controller/scheduling.hpp"
#include "core/policy/services/status.hpp"

namespace berth::controller {
namespace {

Result<> command_placement(ClusterState& state, policy::Command what, const Placement& placement) {
  const bool runs = placement.desired == DesiredState::run;
  if (what == policy::Command::unload) {
    state.direct(placement.decision, DesiredState::unload, "on request");
  } else if (runs && what == policy::Command::restart) {
    BERTH_TRY(permit_again(state, placement));
  } else if (runs && (what == policy::Command::stop || placement.ended())) {
    // One that has ended holds no capacity, so it is stopped, and then goes through the scheduler again.
    state.direct(placement.decision, DesiredState::stop, "on request");
  }
  if (what != policy::Command::stop && placement.reschedules > 0)
    state.placements.edit(placement.decision).reschedules = 0;
  return {};
}

}  // namespace

void begin_removal(ClusterState& state, const std::string& key) {
  ServiceRecord& record = state.services.edit(key);
  record.removing = true;
  state.audit("service.remove", record);
}

Result<Strings> remove_services(ClusterState& state, const std::string& project, const std::string& name) {
  Strings keys;
  BERTH_TRY(state.change([&] {
    for (const auto& [key, record] : state.services.all()) {
      if (record.project == project && (name.empty() || record.name == name))
        begin_removal(state, keys.emplace_back(key));
    }
  }));
  return keys;
}

Result<bool> services_are_removed(const ServiceParts& parts, const Strings& keys) {
  PlacementGroups all = placement_groups(parts.state);
  std::optional<Error> stuck;
  for (const std::string& key : keys) {
    const ServiceRecord* record = parts.state.services.find(key);
    if (record == nullptr || !record->removing) continue;
    const PlacementGroup& group = all[key];
    for (const Placement* it : group) {
      const auto& row = it->report ? it->report->row : std::nullopt;
      if (row && it->report->unanswered)
        return fail(Status::unavailable, "service ", record->name, ": ", row->reason, "; the node keeps trying");
    }
    const auto moving = [&parts](const Placement* it) {
      return it->desired != DesiredState::unload || !parts.nodes.is_overdue(it->node);
    };
    if (group.empty() || std::ranges::any_of(group, moving)) return false;
    if (std::ranges::all_of(group, [&](const Placement* it) { return parts.rescheduler.is_leaving(*record, *it); }))
      return false;
    stuck = fail(Status::unavailable, "service ", record->name, " will be removed when node ", group.front()->node,
                 " returns, or is itself removed with `berth nodes rm`");
  }
  return stuck ? Result<bool>(*stuck) : true;
}

Result<Strings> command_service(ServiceParts& parts, policy::Command what, const ServiceRecord& service,
                                std::optional<int> replica) {
  ClusterState& state = parts.state;
  const PlacementGroups groups = placement_groups(state);
  const policy::ServiceMap services = parts.rescheduler.staying(groups, service.project);
  if (!services.contains(service.key())) return fail(Status::not_found, "service ", service.name, " was removed");
  Strings names;
  const auto done = state.transact([&]() -> Result<> {
    const auto records = BERTH_TRY(policy::plan_command(services.at(service.key()), services, what, replica));
    state.must_sync();
    for (const ServiceRecord& record : records) {
      names.push_back(record.name);
      state.services.edit(record.key()) = record;
      if (what != policy::Command::unload)
        state.audit(cat("service.", name_of(what)), record, replica ? cat("replica ", *replica) : "");
      for (const Placement* placement : groups.at(record.key())) {
        if (replica.value_or(placement->replica) == placement->replica)
          BERTH_TRY(command_placement(state, what, *placement));
      }
      replica.reset();
    }
    return {};
  });
  if (!done)
    return done.error().status == Status::invalid ? state.refuse(service.project, service.name, done.error())
                                                  : done.error();
  parts.blockers.clear(service.key());
  return names;
}

std::vector<ServiceStatus> service_statuses(ServiceParts& parts, const std::string& project) {
  const PlacementGroups groups = placement_groups(parts.state);
  std::vector<ServiceStatus> statuses;
  policy::ServiceRecords records;
  for (const auto& [key, record] : policy::in_project(parts.state.services.all(), project)) {
    records.push_back(&record);
    policy::Service service{record, {}, parts.blockers.of(key).blocked_by, parts.blockers.of(key).obstacle};
    service.record.published = record.policy.ports;  // Until a node has chosen.
    std::vector<policy::PlacementView> placements;
    for (const Placement* placement : groups.at(key)) {
      const NodeSession& session = parts.nodes.session(placement->node);
      const bool lost = parts.nodes.is_lost(placement->node);
      placements.push_back({placement, session.tried, session.answering, lost,
                            lost ? parts.rescheduler.reason_to_stay(record, *placement) : std::nullopt,
                            parts.dispatch.objection(placement->decision)});
    }
    statuses.push_back(policy::status_of(service, placements));
  }
  policy::await_completions(statuses, records);
  return statuses;
}

}  // namespace berth::controller
