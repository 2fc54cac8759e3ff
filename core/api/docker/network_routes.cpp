// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/containers/creation.hpp"
#include "core/api/docker/containers/facts.hpp"
#include "core/api/docker/network_request.hpp"
#include "core/api/docker/routes.hpp"
#include "core/api/docker/times.hpp"
#include "core/model/protocol/error_codes.hpp"
#include "core/policy/services/containers.hpp"

namespace berth::api::docker {
namespace {

std::string_view driver_of(const NetworkRecord& network) {
  return !is_network_mode(network) ? "bridge" : network.name == "host" ? "host" : "null";
}

Json pools_shown(const NetworkRecord& network, Inventory& inventory) {
  Json pools = Json::array();
  std::set<bool> families;
  for (const NetworkSubnet& subnet : network.addressing.subnets) {
    const Pool own = Pool::of(subnet).value_or({});
    families.insert(own.subnet.base.ipv6);
    Json& pool = pools.append(Json::object({{"Subnet", subnet.subnet}, {"Gateway", own.gateway.text()}}));
    if (!subnet.ip_range.empty()) pool.put("IPRange", subnet.ip_range);
    if (const Json names = annotation_of(network, "docker.auxiliary")[subnet.subnet]; !names.is_null())
      pool.put("AuxiliaryAddresses", names);
  }
  for (const bool ipv6 : {false, true}) {
    if (is_network_mode(network) || families.contains(ipv6) || (ipv6 && !network.addressing.ipv6)) continue;
    const Subnet& shared = ipv6 ? inventory.defaults().subnet6 : inventory.defaults().subnet;
    pools.append(Json::object({{"Subnet", shared.text()}, {"Gateway", shared.gateway().text()}}));
  }
  return pools;
}

Json network_shown(const NetworkRecord& network, Inventory& inventory) {
  const Json options = annotation_of(network, "docker.options");
  return Json::object(
      {{"Name", name_of_network(network)},
       {"Id", policy::long_id(network)},
       {"Created", format_moment(network.created_ms * ns_per_ms)},
       {"Scope", "local"},
       {"Driver", driver_of(network)},
       {"EnableIPv4", !is_network_mode(network)},
       {"EnableIPv6", network.addressing.ipv6},
       {"IPAM",
        Json::object({{"Driver", "default"}, {"Options", Json()}, {"Config", pools_shown(network, inventory)}})},
       {"Internal", network.internal},
       {"Attachable", network.annotations.contains("docker.attachable")},
       {"Ingress", false},
       {"ConfigFrom", Json::object({{"Network", ""}})},
       {"ConfigOnly", false},
       {"Containers", Json::object()},
       {"Options", options.is_null() ? Json::object() : options},
       {"Labels", to_json(labels_of(network, "network"))}});
}

Result<> list_networks(const Request& request) {
  const Filters filters = BERTH_TRY(request.filters(words("dangling driver id label name scope type")));
  const auto dangling = BERTH_TRY(filters.flag("dangling"));
  Inventory inventory(request);
  Json rows = Json::array();
  for (const engine::KnownNetwork& known : BERTH_TRY(all_networks(request.engine))) {
    const NetworkRecord& network = known.record;
    if (dangling == (known.in_use || is_built_in(network))) continue;
    if (filters.passes_exactly("driver", driver_of(network)) && filters.passes_exactly("scope", "local") &&
        filters.passes_exactly("type", is_built_in(network) ? "builtin" : "custom") &&
        filters.passes_pattern("name", name_of_network(network)) &&
        filters.passes_pattern("id", policy::long_id(network)) && filters.passes_labels(labels_of(network, "network")))
      rows.append(network_shown(network, inventory));
  }
  return request.reply(rows);
}

Result<engine::KnownNetwork> network_named_by(const Request& request) {
  return find_network(BERTH_TRY(all_networks(request.engine)), request.subject);
}

Json member_shown(const engine::Container& container, const Json& endpoint) {
  const auto with_prefix = [&endpoint](const char* address, const char* prefix) {
    return endpoint[address].string().empty() ? "" : cat(endpoint[address].string(), '/', endpoint[prefix].integer());
  };
  return Json::object({{"Name", container.name},
                       {"EndpointID", endpoint["EndpointID"]},
                       {"MacAddress", endpoint["MacAddress"]},
                       {"IPv4Address", with_prefix("IPAddress", "IPPrefixLen")},
                       {"IPv6Address", with_prefix("GlobalIPv6Address", "GlobalIPv6PrefixLen")}});
}

Result<> inspect_network(const Request& request) {
  const engine::KnownNetwork known = BERTH_TRY(network_named_by(request));
  Inventory inventory(request);
  Json shown = network_shown(known.record, inventory);
  const bool may_have_members = known.in_use || is_network_mode(known.record);
  for (const engine::Container& container :
       may_have_members ? request.engine.containers->list() : std::vector<engine::Container>()) {
    for (const auto& [network, membership] : inventory.networks_of(container)) {
      if (container.is_running() && network.key() == known.record.key())
        put_within(shown, "Containers", policy::long_id(container.id),
                   member_shown(container, endpoint_of(container, network, membership, inventory)));
    }
  }
  return request.reply(shown);
}

Result<> create_network(const Request& request) {
  const NetworkSpec spec = BERTH_TRY(read_network_request(BERTH_TRY(request.http.json_body())));
  const NetworkRecord network = BERTH_TRY(request.engine.networks.create({}, spec));
  return request.reply(Json::object({{"Id", policy::long_id(network)}, {"Warning", ""}}), 201);
}

Result<> remove_known_network(const Request& request, const engine::KnownNetwork& known) {
  const NetworkRecord& network = known.record;
  if (is_built_in(network)) return forbid(network.name, " is a pre-defined network and cannot be removed");
  if (known.in_use)
    return forbid("network ", name_of_network(network),
                  " has active endpoints; stop or disconnect its containers first");
  return request.engine.networks.remove(network.project, network.name);
}

Result<> remove_network(const Request& request) {
  return request.acknowledge(remove_known_network(request, BERTH_TRY(network_named_by(request))));
}

Result<> prune_networks(const Request& request) {
  const Filters filters = BERTH_TRY(request.filters({"label", "label!", "until"}));
  const int64_t until_ms = BERTH_TRY(filters.time_ns("until")).value_or(INT64_MAX) / ns_per_ms;
  Json deleted = Json::array();
  for (const engine::KnownNetwork& known : BERTH_TRY(all_networks(request.engine))) {
    if (known.in_use || is_built_in(known.record) || known.record.created_ms >= until_ms ||
        !filters.passes_labels(labels_of(known.record, "network")))
      continue;
    const auto removed = remove_known_network(request, known);
    if (!removed && contains(std::array{Status::conflict, Status::not_found}, removed.error().status)) continue;
    BERTH_TRY(removed);
    deleted.append(name_of_network(known.record));
  }
  return request.reply(Json::object({{"NetworksDeleted", deleted}}));
}

template <bool joins>
Result<> connect_container(const Request& request) {
  const Json body = BERTH_TRY(request.http.json_body());
  const Fields fields(body);
  const std::string name = fields.text("Container");
  const auto endpoint = read_endpoint(fields.object("EndpointConfig"));
  BERTH_TRY(fields.check());
  BERTH_TRY(endpoint);
  if (name.empty()) return invalid("the request names no Container");
  const NetworkRecord network = BERTH_TRY(network_named_by(request)).record;
  const std::string id = BERTH_TRY(request.engine.containers->find(name)).id;
  const auto edit = [&](ReplicaSpec& spec, ServicePolicy& policy, Standalone& own) -> Result<> {
    Json settings = settings_of(own);
    if (joins) BERTH_TRY(add_endpoint(network, *endpoint, spec, policy, settings));
    if (!joins) put_within(settings, "Networks", network.key(), Json());
    own.settings.text = settings.text();
    return {};
  };
  engine::ContainerApi& containers = *request.engine.containers;
  return request.acknowledge(
      joins ? containers.connect(id, network, endpoint->membership, edit) : containers.disconnect(id, network, edit),
      200);
}

}  // namespace

Routes network_routes() {
  return {{"GET", "/networks", list_networks, Reach::viewer},
          {"GET", "/networks/", list_networks, Reach::viewer},
          {"GET", "/networks/*", inspect_network, Reach::viewer},
          {"POST", "/networks/create", create_network},
          {"POST", "/networks/prune", prune_networks},
          {"POST", "/networks/*/connect", connect_container<true>},
          {"POST", "/networks/*/disconnect", connect_container<false>},
          {"DELETE", "/networks/*", remove_network}};
}

}  // namespace berth::api::docker
