// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/containers/creation.hpp"

#include "core/api/docker/images/images.hpp"
#include "core/api/docker/resource_names.hpp"
#include "core/model/syntax/units.hpp"
#include "core/policy/resources/standalone_resolution.hpp"
#include "core/policy/services/containers.hpp"

namespace berth::api::docker {
namespace {

/// Finds all that a request names.
class ContainerMaker {
 public:
  ContainerMaker(const Request& request, CreateRequest asked) : engine_(request.engine), asked_(std::move(asked)) {}

  Result<std::string> make(const std::string& name, const std::string& platform) {
    ServiceSpec& spec = asked_.spec;
    spec.container_name = name.substr(name.starts_with('/') ? 1 : 0);
    const auto [record, image] = BERTH_TRY(find_image(engine_, spec.image, platform));
    BERTH_TRY(take_from_image(BERTH_TRY(image_config(engine_, *image))));
    for (std::string* lender : {&spec.network_service, &spec.pid_service, &spec.ipc_service}) {
      if (!lender->empty()) *lender = BERTH_TRY(find_standalone(*lender, "share a namespace of"));
    }
    for (const VolumesFrom& from : asked_.volumes_from) BERTH_TRY(borrow_mounts(from));
    name_anonymous_volumes(image->config);
    BERTH_TRY(join_networks());
    settings_.put("Config", asked_.config);
    settings_.put("HostConfig", asked_.host_config);
    asked_.standalone.settings.text = settings_.text();
    return engine_.containers->create(
        {spec, asked_.standalone, {record.name, record.digest}, networks_, asked_.volumes});
  }

 private:
  Result<> take_from_image(const Json& config) {
    ServiceSpec& spec = asked_.spec;
    for (const Json& label : config["Labels"]) spec.labels.emplace(label.key(), label.string());
    for (const Json& port : config["ExposedPorts"])
      spec.expose.push_back(contains(port.key(), '/') ? port.key() : port.key() + "/tcp");
    const std::set<std::string> exposed(spec.expose.begin(), spec.expose.end());
    spec.expose = {exposed.begin(), exposed.end()};
    const ServicePorts bound = one_by_one(spec.ports);
    for (const std::string& text : asked_.publish_all ? spec.expose : Strings()) {
      const auto [numbers, protocol] = cut(text, '/');
      const auto range = parse_number_range(numbers);
      if (!range) return invalid("invalid port specification: ", quote(text));
      ServicePort port{.protocol =
                           BERTH_TRY(enum_from<Protocol>(printable(*protocol)).within("port ", printable(text)))};
      const auto is_bound = [&port](const ServicePort& it) {
        return it.target == port.target && it.protocol == port.protocol;
      };
      for (int number = range->first; number <= range->second; ++number) {
        port.target = static_cast<uint16_t>(number);
        if (std::ranges::none_of(bound, is_bound)) spec.ports.push_back(port);
      }
    }
    return {};
  }

  Result<std::string> find_standalone(const std::string& text, std::string_view action) const {
    const engine::Container other = BERTH_TRY(engine_.containers->find(text));
    if (other.standalone) return other.id;
    return invalid("cannot ", action, " container ", other.name, ", since it belongs to a service of project ",
                   other.project);
  }

  Result<> borrow_mounts(const VolumesFrom& from) {
    engine::Container lender = BERTH_TRY(engine_.containers->find(from.service));
    for (VolumeMount& mount : lender.mounts.volumes) {
      if (mount.project.empty()) mount.project = lender.project;
    }
    add_mounts(asked_.spec, lender.mounts, from.read_only);
    return {};
  }

  void name_anonymous_volumes(const ImageConfig& image) {
    ServiceSpec& spec = asked_.spec;
    for (const Strings& paths : {asked_.covered_paths, image.volumes}) {
      for (const std::string& path : uncovered_volumes(spec, {.volumes = paths}))
        spec.volumes.push_back({.target = path});
    }
    for (VolumeMount& mount : spec.volumes) {
      if (!mount.name.empty()) continue;
      VolumeSpec volume = asked_.anonymous[mount.target];
      policy::make_anonymous(volume);
      mount.name = volume.name;
      asked_.volumes[mount.name] = std::move(volume);
    }
  }

  Result<> join_networks() {
    const auto known =
        asked_.endpoints.empty() ? std::vector<engine::KnownNetwork>() : BERTH_TRY(all_networks(engine_));
    std::map<std::string, std::pair<NetworkRecord, EndpointRequest>> by_key;
    for (const auto& [name, endpoint] : asked_.endpoints) {
      const NetworkRecord network = BERTH_TRY(find_network(known, name)).record;
      // The mode may give the id of a network whose endpoint is under its name. It then has no settings at all.
      if (!by_key.contains(network.key()) || !endpoint.shown.is_null()) by_key[network.key()] = {network, endpoint};
    }
    for (const auto& [key, entry] : by_key) {
      BERTH_TRY(add_endpoint(entry.first, entry.second, asked_.spec, asked_.spec, settings_));
      networks_.emplace_back(entry.first, entry.second.membership);
    }
    if (!asked_.links.empty() && by_key.empty())
      return invalid("links need a network, which this network mode does not have");
    for (const auto& [alias, name] : asked_.links) {
      if (by_key.contains(cat('/', bridge_network))) {
        asked_.standalone.legacy_links[alias] = BERTH_TRY(find_standalone(name, "link to"));
      } else {
        asked_.spec.links[alias] = name;
      }
    }
    return {};
  }

  engine::Engine& engine_;
  CreateRequest asked_;
  std::vector<std::pair<NetworkRecord, Membership>> networks_;
  Json settings_;
};

}  // namespace

void put_within(Json& object, std::string_view member, std::string_view key, Json value) {
  Json inner = object.take(member);
  inner.put(key, std::move(value));
  object.put(member, std::move(inner));
}

Result<> add_endpoint(const NetworkRecord& network, const EndpointRequest& endpoint, ReplicaSpec& spec,
                      ServicePolicy& policy, Json& settings) {
  if (is_network_mode(network))
    return invalid("the network ", network.name, " can only be a container's network mode, by that name");
  if (is_built_in(network) && !endpoint.membership.aliases.empty())
    return invalid("network-scoped aliases are only supported for user-defined networks");
  if (!endpoint.mac_address.empty() && !spec.mac_address.empty() &&
      lower(endpoint.mac_address) != lower(spec.mac_address))
    return invalid("a container has one link for all its networks, and so only one MacAddress");
  if (!endpoint.mac_address.empty()) spec.mac_address = endpoint.mac_address;
  for (const auto& [alias, name] : endpoint.links) policy.links[alias] = name;
  put_within(settings, "Networks", network.key(), endpoint.shown);
  return {};
}

Result<> create_container(const Request& request) {
  CreateRequest asked = BERTH_TRY(read_create_request(BERTH_TRY(request.http.json_body())));
  const Json warnings = to_json(asked.warnings);
  const std::string id = BERTH_TRY(
      ContainerMaker(request, std::move(asked)).make(request.parameter("name"), request.parameter("platform")));
  return request.reply(Json::object({{"Id", policy::long_id(id)}, {"Warnings", warnings}}), 201);
}

}  // namespace berth::api::docker
