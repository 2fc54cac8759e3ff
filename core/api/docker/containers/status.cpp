// SPDX-License-Identifier: Apache-2.0
// A container's state and its place on the network, as Docker shows them.
#include "core/api/docker/containers/facts.hpp"
#include "core/api/docker/times.hpp"
#include "core/base/clock.hpp"
#include "core/policy/services/containers.hpp"

namespace berth::api::docker {
namespace {

using engine::ContainerState;

std::string format_ms(int64_t ms) { return format_moment(ms * ns_per_ms); }

int exit_code_shown(const engine::Container& container) {
  return policy::exit_code_of(container.standalone, container.run.exit);
}

/// One that ends at once may never be seen to run.
int64_t started_ms_of(const policy::Replica& run) {
  return run.started_ms == 0 && run.exit && run.exit->started ? run.exit->time_ms : run.started_ms;
}

Json health_shown(const engine::Container& container) {
  Json log = Json::array();
  for (const policy::CheckRun& check : container.run.checks) {
    log.append(Json::object({{"Start", format_ms(check.began_ms)},
                             {"End", format_ms(check.ended_ms)},
                             {"ExitCode", check.exit_code},
                             {"Output", check.output}}));
  }
  const bool checked = container.state == ContainerState::running;
  return Json::object({{"Status", name_of(checked ? container.run.health : Health::unhealthy)},
                       {"FailingStreak", container.run.failed_checks},
                       {"Log", log}});
}

Json state_shown(const engine::Container& container, engine::Engine& engine) {
  const policy::Replica& run = container.run;
  const bool restarting = container.state == ContainerState::restarting;
  const auto pids =
      container.is_running() ? engine.containers->processes(container.id).value_or({}) : std::vector<int>();
  const std::string error = container.standalone ? container.standalone->start_error : "";
  Json state = Json::object({{"Status", name_of(container.state)},
                             {"Running", container.is_running() || restarting},
                             {"Paused", container.state == ContainerState::paused},
                             {"Restarting", restarting},
                             {"OOMKilled", run.exit && run.exit->out_of_memory},
                             {"Dead", false},
                             {"Pid", pids.empty() ? 0 : pids.front()},
                             {"ExitCode", exit_code_shown(container)},
                             {"Error", error.empty() && run.exit ? run.exit->message : error},
                             {"StartedAt", format_ms(started_ms_of(run))},
                             {"FinishedAt", format_ms(run.exit && run.exit->started ? run.exit->time_ms : 0)}});
  if (run.healthcheck) state.put("Health", health_shown(container));
  return state;
}

std::string age_in_words(int64_t since_ms) {
  const int64_t seconds = (now_ms() - since_ms) / 1000;
  const int64_t hours = (seconds + 1800) / 3600;
  if (seconds < 2) return seconds < 1 ? "Less than a second" : "1 second";
  if (seconds < 120) return seconds < 60 ? cat(seconds, " seconds") : "About a minute";
  if (seconds < 3600) return cat(seconds / 60, " minutes");
  if (hours < 48) return hours == 1 ? "About an hour" : cat(hours, " hours");
  const int64_t days = hours / 24;
  if (days < 60) return days < 14 ? cat(days, " days") : cat(days / 7, " weeks");
  return days < 730 ? cat(days / 30, " months") : cat(days / 365, " years");
}

std::string status_in_words(const engine::Container& container) {
  const policy::Replica& run = container.run;
  const std::string end =
      cat(" (", exit_code_shown(container), ") ", age_in_words(run.exit ? run.exit->time_ms : now_ms()), " ago");
  const std::string up = "Up " + age_in_words(run.started_ms);
  switch (container.state) {
    case ContainerState::created: return "Created";
    case ContainerState::paused: return up + " (Paused)";
    case ContainerState::restarting: return "Restarting" + end;
    case ContainerState::removing: return "Removal In Progress";
    case ContainerState::exited: return "Exited" + end;
    default:
      return run.health == Health::none
                 ? up
                 : cat(up, run.health == Health::starting ? " (health: " : " (", name_of(run.health), ')');
  }
}

/// By the container's port, such as 80/tcp: each address and port of the node's that leads there.
using Bindings = std::map<std::string, std::vector<std::pair<std::string, int>>>;

Bindings bindings_of(const engine::Container& container, Inventory& inventory) {
  Bindings bindings;
  if (container.addresses.empty()) return bindings;
  for (const std::string& port : inventory.exposed_ports_of(container)) bindings[port];
  for (const ServicePort& port : one_by_one(container.published)) {
    auto& own = bindings[cat(port.target, '/', name_of(port.protocol))];
    own.emplace_back(port.host_ip.empty() ? "0.0.0.0" : port.host_ip, port.published);
    if (port.host_ip.empty() && port.has_ipv6() && container.policy.guarded_ports)
      own.emplace_back("::", port.published);
  }
  return bindings;
}

Json endpoints_of(const engine::Container& container, Inventory& inventory) {
  Json all = Json::object();
  for (const auto& [network, membership] : inventory.networks_of(container))
    all.put(name_of_network(network), endpoint_of(container, network, membership, inventory));
  return all;
}

Json network_settings_of(const engine::Container& container, Inventory& inventory) {
  Json ports = Json::object();
  for (const auto& [port, bindings] : bindings_of(container, inventory)) {
    Json& own = ports.put(port, Json());
    for (const auto& [address, number] : bindings)
      own.append(Json::object({{"HostIp", address}, {"HostPort", cat(number)}}));
  }
  Json settings = Json::object({{"Bridge", ""},
                                {"SandboxID", ""},
                                {"SandboxKey", ""},
                                {"Ports", ports},
                                {"Networks", endpoints_of(container, inventory)}});
  // Older clients read the built-in network's from here.
  const Json bridge = settings["Networks"][bridge_network];
  for (const char* name : {"EndpointID", "Gateway", "IPAddress", "IPv6Gateway", "GlobalIPv6Address", "MacAddress"})
    settings.put(name, bridge[name].string());
  for (const char* name : {"IPPrefixLen", "GlobalIPv6PrefixLen"}) settings.put(name, bridge[name].integer());
  return settings;
}

void add_address(Json& endpoint, const LinkAddress& own, Inventory& inventory) {
  const Subnet subnet = own.subnet.empty() ? inventory.defaults().subnet : Subnet::parse(own.subnet).value_or({});
  endpoint.put(own.is_ipv6() ? "GlobalIPv6Address" : "IPAddress", own.address);
  endpoint.put(own.is_ipv6() ? "GlobalIPv6PrefixLen" : "IPPrefixLen", subnet.prefix);
  endpoint.put(own.is_ipv6() ? "IPv6Gateway" : "Gateway", own.gateway.empty() ? subnet.gateway().text() : own.gateway);
}

}  // namespace

Json endpoint_of(const engine::Container& container, const NetworkRecord& network, const Membership& membership,
                 Inventory& inventory) {
  const Json said = settings_of(container.standalone)["Networks"][network.key()];
  Strings aliases = membership.aliases;
  if (!container.standalone) aliases.insert(aliases.begin(), {container.name, container.service});
  Strings names{container.name};
  for (const std::string& name : aliases)
    if (!contains(names, name)) names.push_back(name);
  names.push_back(container.standalone ? container.id.substr(0, 12) : container.id);
  Json fixed;
  if (!membership.ipv4_address.empty()) fixed.put("IPv4Address", membership.ipv4_address);
  if (!membership.ipv6_address.empty()) fixed.put("IPv6Address", membership.ipv6_address);
  std::string mac = container.version.spec.mac_address;
  if (const auto first = Address::parse(container.run.address); first && mac.empty() && container.is_running())
    mac = format_mac_address(usual_mac_of(*first));
  Json endpoint = Json::object({{"IPAMConfig", fixed},
                                {"Links", said["Links"]},
                                {"Aliases", aliases.empty() || is_built_in(network) ? Json() : to_json(aliases)},
                                {"DNSNames", is_built_in(network) ? Json() : to_json(names)},
                                {"MacAddress", mac},
                                {"DriverOpts", said["DriverOpts"]},
                                {"NetworkID", policy::long_id(network)},
                                {"EndpointID", container.is_running() ? policy::long_id(container.run.instance) : ""},
                                {"Gateway", ""},
                                {"IPAddress", ""},
                                {"IPPrefixLen", 0},
                                {"IPv6Gateway", ""},
                                {"GlobalIPv6Address", ""},
                                {"GlobalIPv6PrefixLen", 0}});
  for (const LinkAddress& own : container.addresses) {
    if (own.networks.empty() || contains(own.networks, network.key())) add_address(endpoint, own, inventory);
  }
  return endpoint;
}

Json inspection_of(const engine::Container& container, Inventory& inventory) {
  const Strings argv = command_line_of(container, inventory);
  return Json::object({{"Id", policy::long_id(container.id)},
                       {"Created", format_ms(container.created_ms)},
                       {"Path", argv.empty() ? "" : argv.front()},
                       {"Args", to_json(Strings(argv.begin() + (argv.empty() ? 0 : 1), argv.end()))},
                       {"State", state_shown(container, inventory.request.engine)},
                       {"Image", container.version.image.digest},
                       {"ResolvConfPath", ""},
                       {"HostnamePath", ""},
                       {"HostsPath", ""},
                       {"LogPath", ""},
                       {"Name", '/' + container.name},
                       {"RestartCount", container.run.restarts},
                       {"Driver", container.version.backend},
                       {"Platform", "linux"},
                       {"MountLabel", ""},
                       {"ProcessLabel", ""},
                       {"AppArmorProfile", container.version.spec.apparmor_profile},
                       {"ExecIDs", Json()},
                       {"HostConfig", host_config_of(container, inventory)},
                       {"GraphDriver", Json::object({{"Name", container.version.backend}, {"Data", Json::object()}})},
                       {"Mounts", mounts_of(container, inventory)},
                       {"Config", config_of(container, inventory)},
                       {"NetworkSettings", network_settings_of(container, inventory)}});
}

Json summary_of(const engine::Container& container, Inventory& inventory) {
  Json ports = Json::array();
  for (const auto& [port, bindings] : bindings_of(container, inventory)) {
    const auto [number, protocol] = cut(port, '/');
    const Json exposed =
        Json::object({{"PrivatePort", parse_integer<int>(number).value_or(0)}, {"Type", protocol.value_or("tcp")}});
    if (bindings.empty()) ports.append(exposed);
    for (const auto& [address, published] : bindings) {
      Json& row = ports.append(exposed);
      row.put("IP", address);
      row.put("PublicPort", published);
    }
  }
  Strings argv = command_line_of(container, inventory);
  for (std::string& argument : argv) {
    if (contains(argument, ' ')) argument = cat('\'', argument, '\'');
  }
  return Json::object({{"Id", policy::long_id(container.id)},
                       {"Names", to_json(Strings{'/' + container.name})},
                       {"Image", container.version.spec.image},
                       {"ImageID", container.version.image.digest},
                       {"Command", join(argv, " ")},
                       {"Created", container.created_ms / 1000},
                       {"Ports", ports},
                       {"Labels", to_json(inventory.labels_of(container))},
                       {"State", name_of(container.state)},
                       {"Status", status_in_words(container)},
                       {"HostConfig", Json::object({{"NetworkMode", network_mode_of(container, inventory)}})},
                       {"NetworkSettings", Json::object({{"Networks", endpoints_of(container, inventory)}})},
                       {"Mounts", mounts_of(container, inventory)}});
}

}  // namespace berth::api::docker
