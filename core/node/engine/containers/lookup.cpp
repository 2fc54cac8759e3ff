// SPDX-License-Identifier: Apache-2.0
#include "core/node/engine/containers/lookup.hpp"

#include "core/model/protocol/error_codes.hpp"
#include "core/policy/services/containers.hpp"

namespace berth::node {
namespace {

Error no_such_container(const std::string& text) {
  return fail(Status::not_found, "No such container: ", printable(text));
}

/// Only the service's newest instance of each container stands for that.
void add_places(std::vector<ContainerPlace>& places, policy::Service& service) {
  if (service.record.standalone)
    return places.push_back({service, service.replicas.empty() ? nullptr : &service.replicas.back()});
  std::set<std::string_view> seen;
  for (auto replica = service.replicas.rbegin(); replica != service.replicas.rend(); ++replica) {
    if (!replica->container.empty() && seen.insert(replica->container).second) places.push_back({service, &*replica});
  }
}

engine::ContainerState state_of(const ContainerPlace& place) {
  using enum engine::ContainerState;
  const ServiceRecord& record = place.service.record;
  const policy::Replica* replica = place.replica;
  if (place.is_running()) return replica->paused ? paused : running;
  if (record.removing) return removing;
  if (replica == nullptr) return created;
  const bool has_run = replica->exit ? replica->exit->started : replica->restarts > 0;
  if (replica->live()) return has_run ? restarting : replica->earlier.empty() ? created : exited;
  const bool comes_back = !replica->dismissed && !replica->told_to_end && !contains(record.stopped, replica->replica) &&
                          replica->revision == record.current.revision &&
                          policy::restart_time(record.policy.restart, *replica);
  return comes_back ? restarting : has_run || !replica->earlier.empty() ? exited : created;
}

}  // namespace

std::string ContainerPlace::name() const {
  const std::string usual = policy::container_name(service.record, replica != nullptr ? replica->replica : 1);
  return replica == nullptr || policy::has_the_name(service, *replica) ? usual : cat(id().substr(0, 12), '_', usual);
}

void ContainerPlace::announce(Node& node, std::string action, StringMap more) const {
  const ReplicaRecord none{.container = id()};
  node.services().table().announce(service.record, replica != nullptr ? *replica : none, std::move(action),
                                   std::move(more));
}

std::vector<ContainerPlace> all_containers(Node& node) {
  std::vector<ContainerPlace> places;
  for (auto& [key, service] : node.services().table().all()) add_places(places, service);
  return places;
}

Result<ContainerPlace> locate(Node& node, const std::string& id) {
  policy::ServiceMap& services = node.services().table().all();
  const ContainerRecord* record = node.containers().find(id);
  const auto service = services.find(record != nullptr ? record->service : cat(standalone_project, '/', id));
  std::vector<ContainerPlace> places;
  if (service != services.end()) add_places(places, service->second);
  const auto found = std::ranges::find(places, id, &ContainerPlace::id);
  if (found == places.end()) return no_such_container(policy::long_id(id));
  return *found;
}

Result<ContainerPlace> locate_by_text(Node& node, const std::string& text) {
  constexpr size_t id_length = 16;
  const std::string id = text.substr(0, id_length);
  const bool may_be_id = consists_of(text, "0123456789abcdef");
  if (may_be_id && text.size() > id_length && policy::long_id(id).starts_with(text)) {
    if (auto whole = locate(node, id)) return whole;
  }
  const std::string name = text.substr(text.starts_with('/') ? 1 : 0);
  std::vector<const ContainerPlace*> by_id;
  const ContainerPlace* by_name = nullptr;
  const std::vector<ContainerPlace> places = all_containers(node);
  for (const ContainerPlace& place : places) {
    if (may_be_id && place.id().starts_with(text)) by_id.push_back(&place);
    const std::string usual =
        policy::container_name(place.service.record, place.replica != nullptr ? place.replica->replica : 1);
    if (name.ends_with(usual) && place.name() == name && (by_name == nullptr || place.service.record.standalone))
      by_name = &place;
  }
  if (by_name != nullptr) return *by_name;
  if (by_id.size() > 1) return invalid("multiple IDs found with provided prefix: ", text);
  if (by_id.empty()) return no_such_container(text);
  return *by_id.front();
}

Result<ContainerPlace> locate_standalone(Node& node, const std::string& id, std::string_view refused) {
  ContainerPlace place = BERTH_TRY(locate(node, id));
  const ServiceRecord& record = place.service.record;
  if (!record.standalone) {
    return forbid("container ", place.name(), " belongs to service ", record.name, " of project ", record.project,
                  ", so it cannot be ", refused, " by itself; use `berth apply`, `berth rm` or `berth down`");
  }
  if (record.removing)
    return fail(Status::conflict, "removal of container ", policy::long_id(id), " is already in progress");
  return place;
}

Result<> check_operation(Node& node, const std::string& backend, std::string_view operation) {
  const backends::LoadedBackend* loaded = node.registry().find(backend);
  if (loaded == nullptr) return fail(Status::unavailable, "backend ", backend, " is not loaded");
  if (contains(node.registry().status_of(*loaded).operations, operation)) return {};
  return fail(Status::unsupported, "backend ", backend, " lacks the operation ", operation, ", which this needs");
}

Result<ContainerPlace> locate_running(Node& node, const std::string& id, std::string_view operation) {
  ContainerPlace place = BERTH_TRY(locate(node, id));
  if (!place.is_running()) return fail(Status::conflict, "container ", policy::long_id(id), " is not running");
  BERTH_TRY(check_operation(node, place.replica->backend, operation));
  return place;
}

engine::Container describe(Node& node, const ContainerPlace& place) {
  const ServiceRecord& record = place.service.record;
  engine::Container container{place.id(),  place.name(),      state_of(place), record.project,
                              record.name, record.standalone, place.version(), record.policy};
  if (place.replica != nullptr) container.run = *place.replica;
  container.run.health = policy::health_of(record, container.run);
  const policy::Replica& run = container.run;
  container.policy.labels = policy::container_labels(record, run);
  const ReplicaSpec& spec = container.version.spec;
  const ContainerRecord* stored = node.containers().find(place.id());
  container.mounts =
      stored != nullptr && stored->mounts ? *stored->mounts : Mounts{spec.volumes, spec.binds, spec.read_only_binds};
  container.created_ms = record.standalone ? record.standalone->created_ms : stored != nullptr ? stored->created_ms : 0;
  if (container.created_ms == 0) container.created_ms = run.started_ms;
  if (!place.is_running()) return container;
  container.addresses = run.address.empty() ? spelt_out(run.own.address, {}) : run.all_addresses();
  if (!run.group.shut_in && !spec.network_host)
    container.published = run.address.empty() ? from_backend_ports(run.own.ports) : place.service.ports_of(run);
  return container;
}

Result<ContainerWatch> ContainerWatch::begin(Node& node, const std::string& id) {
  ResourceEvents& events = node.parts().events.resources;
  auto listener = BERTH_TRY(events.listen(policy::long_id(id)));
  return ContainerWatch(events, std::move(listener));
}

Result<ResourceEvents::Batch> ContainerWatch::next(const engine::Client& client) {
  constexpr int look_again_ms = 1000;
  // A client may close only its own half, once it has sent the request.
  std::array<pollfd, 2> watched{{{news(), POLLIN, 0}, {client.connection.fd(), 0, 0}}};
  ::poll(watched.data(), watched.size(), look_again_ms);
  if (watched[1].revents != 0) return engine::Client::gone();
  return take();
}

}  // namespace berth::node
