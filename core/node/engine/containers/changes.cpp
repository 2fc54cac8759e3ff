// SPDX-License-Identifier: Apache-2.0
#include "core/node/engine/containers/changes.hpp"

#include "core/model/protocol/error_codes.hpp"
#include "core/node/engine/containers/creation.hpp"
#include "core/node/trial.hpp"
#include "core/policy/resources/standalone_resolution.hpp"
#include "core/policy/services/containers.hpp"

namespace berth::node {
namespace {

using namespace std::chrono_literals;

Result<ServiceRecord> edited(ServiceRecord record, const engine::ContainerApi::Edit& edit) {
  BERTH_TRY(edit(record.current.spec, record.policy, *record.standalone));
  BERTH_TRY(validate_standalone(record));
  return record;
}

UpdateRequest limits_of(const ReplicaSpec& spec) {
  const bool usual_swap = contains(default_features(spec, Defaults::trusted, true), "swap_bytes");
  return {{},
          spec.memory_bytes,
          usual_swap ? spec.memory_bytes : spec.swap_bytes,
          spec.cpu_millis,
          spec.cpu_shares,
          spec.cpuset,
          spec.pids_limit};
}

/// Its start has been planned from its record as that was, and has yet to be carried out.
bool is_starting(const ContainerPlace& place) {
  return place.replica != nullptr && place.replica->live() && !place.is_running();
}

/// Keeps the container from being started or removed, and returns once no start of it is under way.
Result<EventLoop::Ticket> hold_still(Node& node, const std::string& id, std::string_view refused) {
  EventLoop::Ticket hold = BERTH_TRY(node.ask([&]() -> Result<EventLoop::Ticket> {
    BERTH_TRY(locate_standalone(node, id, refused));
    return node.containers().hold(id);
  }));
  const auto starting = [&] {
    const auto place = locate(node, id);
    return place && is_starting(*place);
  };
  for (const Deadline deadline = Deadline::in(30s); node.ask(starting);) {
    if (!deadline.pause(2ms)) return fail(Status::conflict, "the container is starting; try again when it has");
  }
  return hold;
}

struct LimitChange {
  ServiceSpec spec;
  LaunchRequest trial;
  std::string instance;  ///< If it runs.
};

/// Nothing if the edit leaves the limits as they are.
Result<std::optional<LimitChange>> plan_limits(Node& node, const std::string& id,
                                               const engine::ContainerApi::Edit& edit) {
  const ContainerPlace place = BERTH_TRY(locate_standalone(node, id, "changed"));
  policy::Service changed{BERTH_TRY(edited(place.service.record, edit))};
  const ReplicaSpec& before = place.service.record.current.spec;
  const ReplicaSpec& after = changed.record.current.spec;
  if (const Resources more = resources_of(after) - resources_of(before); place.is_running())
    BERTH_TRY(node.services().launcher().check_capacity(
        {std::max<int64_t>(more.memory_bytes, 0), std::max<int64_t>(more.cpu_millis, 0)}));
  if (to_json(limits_of(before)).text() == to_json(limits_of(after)).text()) return std::nullopt;
  const std::string& backend = changed.record.current.backend;
  // A backend without it may have fixed the limits with the root.
  if (place.replica != nullptr) BERTH_TRY(check_operation(node, backend, operations::update.name));
  return LimitChange{
      {after, changed.record.policy},
      node.services().launcher().trial_for(changed, {.revision = changed.record.current.revision, .container = id}),
      place.is_running() ? place.replica->instance : ""};
}

Result<Fd> network_namespace_of(const Result<ProcessesReply>& processes) {
  if (!processes || processes->pids.empty()) {
    return fail(Status::conflict, "the container would get another address, so stop it first",
                processes ? "" : ": " + processes.error().message);
  }
  return open_file(cat("/proc/", processes->pids.front(), "/ns/net"), O_RDONLY);
}

}  // namespace

Result<> update_container(Node& node, const std::string& id, const engine::ContainerApi::Edit& edit) {
  const EventLoop::Ticket hold = BERTH_TRY(hold_still(node, id, "changed"));
  if (const auto limits = BERTH_TRY(node.ask([&] { return plan_limits(node, id, edit); }))) {
    const std::string backend = BERTH_TRY(try_service(node, limits->spec, limits->trial)).version.backend;
    UpdateRequest request = limits_of(limits->spec);
    request.id = limits->instance;
    if (!request.id.empty()) BERTH_TRY(node.call_backend(backend, operations::update, request.id, request, 30s));
  }
  return node.ask([&]() -> Result<> {
    const ContainerPlace place = BERTH_TRY(locate_standalone(node, id, "changed"));
    const std::string old_name = place.name();
    ServiceRecord record = BERTH_TRY(edited(place.service.record, edit));
    const bool renames = record.shown_name() != old_name;
    if (renames) BERTH_TRY(check_name_is_free(node, record.shown_name()));
    record.standalone->named = record.standalone->named || renames;
    store::Changes changes;
    if (place.is_running()) {
      const auto count = [&record](InstanceRecord& it) { it.resources = resources_of(record.current.spec); };
      changes.push_back(node.instances().amend(place.replica->instance, count));
    }
    // A container that is at rest stays so, whatever its policy now says.
    if (!record.standalone->active && record.stopped.empty()) record.stopped = {1};
    BERTH_TRY(node.services().standalones().store(place.service, std::move(record), std::move(changes)));
    (void)node.network_sync().publish();
    renames ? place.announce(node, "rename", {{"oldName", '/' + old_name}}) : place.announce(node, "update");
    return {};
  });
}

Result<> change_network(Node& node, const std::string& id, const NetworkRecord& network,
                        const std::optional<Membership>& membership, const engine::ContainerApi::Edit& edit) {
  const EventLoop::Ticket hold = BERTH_TRY(hold_still(node, id, "connected or disconnected"));
  const auto running = node.ask([&]() -> Result<ReplicaRecord> {
    return *BERTH_TRY(locate_running(node, id, operations::processes.name)).replica;
  });
  const auto processes =
      running ? node.call_backend(running->backend, operations::processes, running->instance, {running->instance}, 10s)
              : running.error();
  return node.ask([&]() -> Result<> {
    const ContainerPlace place = BERTH_TRY(locate_standalone(node, id, "connected or disconnected"));
    const ServiceRecord before = place.service.record;
    ServiceRecord record = BERTH_TRY(edited(before, edit));
    ReplicaSpec& spec = record.current.spec;
    if (place.is_running() && (spec.mac_address != before.current.spec.mac_address || record.current.own_networking))
      return fail(Status::conflict, "that cannot be changed while the container runs; stop it first");
    if (membership && place.is_running() && networks_of(record.project, spec).contains(network.key()))
      return forbid("endpoint with name ", place.name(), " already exists in network ", network.full_name());
    BERTH_TRY(membership ? policy::join_network(spec, record.policy, network, *membership)
                         : policy::leave_network(spec, id, network));
    if (place.is_running()) BERTH_TRY(policy::rejoin_networks(spec, record.policy, node.catalog()));
    BERTH_TRY(validate_standalone(record));
    if (record.current.own_networking)
      record.current.own_networking = trial_request(record.project, id, {spec, record.policy}).own_networking;
    store::Changes changes;
    if (place.is_running()) {
      place.service.record = record;
      auto rewired = node.services().launcher().rewire(place.service, *place.replica,
                                                       [&processes] { return network_namespace_of(processes); });
      if (!rewired) place.service.record = before;
      changes = BERTH_TRY(std::move(rewired));
    }
    BERTH_TRY(node.services().standalones().store(place.service, std::move(record), std::move(changes)));
    node.parts().events.resources.emit(
        {"network",
         membership ? "connect" : "disconnect",
         policy::long_id(network),
         {{"container", policy::long_id(id)}, {"name", network.full_name()}, {"type", "bridge"}}});
    return {};
  });
}

}  // namespace berth::node
