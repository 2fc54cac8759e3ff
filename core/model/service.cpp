// SPDX-License-Identifier: Apache-2.0
#include "core/model/service.hpp"

#include <functional>

#include "core/model/syntax/address.hpp"
#include "core/model/syntax/names.hpp"
#include "core/model/syntax/platform.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

constexpr int64_t longest_ms = int64_t{365} * 24 * 3600 * 1000;
constexpr uint16_t first_unprivileged_port = 1024;
constexpr int64_t usual_cpu_shares = 1024;

Result<> check_name(std::string_view what, const std::string& name) {
  if (is_plain_name(name)) return {};
  return invalid(quote(name), " is not a name for ", what, ": use letters, digits, '.', '_' and '-'");
}

Result<> check_addresses(const Membership& membership, int replicas) {
  for (const bool ipv6 : {false, true}) {
    const std::string& text = ipv6 ? membership.ipv6_address : membership.ipv4_address;
    const std::string_view key = ipv6 ? "ipv6_address" : "ipv4_address";
    if (text.empty()) continue;
    if (BERTH_TRY(Address::parse(text).within(key)).ipv6 != ipv6)
      return invalid(key, ' ', text, " is of the other family");
    if (replicas > 1) return invalid(key, " allows only one replica");
  }
  return validate(membership.addressing);
}

Result<> check_names(const ServiceSpec& spec) {
  if (!spec.container_name.empty()) BERTH_TRY(check_name("a container", spec.container_name));
  if (!spec.container_name.empty() && spec.replicas > 1) return invalid("container_name allows only one replica");
  for (const auto& [alias, service] : spec.links) BERTH_TRY(check_name("a link", alias));
  for (const auto& [name, membership] : spec.networks) {
    // In a resolved spec, the key of a network that is not the project's may begin with its owner.
    const std::string owner = membership.project + '/';
    const bool qualified = (membership.external || is_project_name(membership.project)) && name.starts_with(owner);
    BERTH_TRY(check_name("a network", qualified ? name.substr(owner.size()) : name));
    if (!membership.project.empty() && (!qualified || !is_project_name(membership.project)))
      return invalid("network ", name, " cannot name its project; declare it, with its `name`");
    for (const std::string& alias : membership.aliases) BERTH_TRY(check_name("an alias", alias));
    BERTH_TRY(check_addresses(membership, spec.replicas).within("network ", name));
  }
  if (!spec.mac_address.empty()) BERTH_TRY(parse_mac_address(spec.mac_address).within("mac_address"));
  for (const std::string& server : spec.dns) BERTH_TRY(Address::parse(server).within("dns"));
  BERTH_TRY(check_extra_hosts(spec.extra_hosts));
  for (const std::string& domain : spec.dns_search)
    if (domain != ".") BERTH_TRY(check_name("a search domain", domain));
  for (const std::string& option : spec.dns_options) {
    if (!consists_of(option, "abcdefghijklmnopqrstuvwxyz0123456789:-_"))
      return invalid("dns_opt: ", quote(option), " is not a resolver's option like ndots:2");
  }
  return {};
}

Result<> check_sharing(const std::string& name, const ServiceSpec& spec) {
  const Strings others = lenders_of(spec);
  for (const std::string& other : others) BERTH_TRY(check_name("a service", other));
  if (contains(others, name)) return invalid("a service cannot share its own namespaces or volumes");
  if ((spec.pid_host && !spec.pid_service.empty()) || (spec.ipc_host && !spec.ipc_service.empty()))
    return invalid("a namespace cannot be both the host's and another service's");
  if (spec.network_service.empty()) return {};
  const std::map<std::string, bool> own{{"networks", !spec.networks.empty() || spec.network_host || spec.network_none},
                                        {"ports", !spec.ports.empty()},
                                        {"mac_address", !spec.mac_address.empty()},
                                        {"hostname", !spec.hostname.empty()},
                                        {"dns", !spec.dns.empty()},
                                        {"extra_hosts", !spec.extra_hosts.empty()},
                                        {"x-berth.egress", spec.egress.has_value()},
                                        {"x-berth.host_access", spec.host_access}};
  for (const auto& [key, set] : own) {
    if (set)
      return invalid("the service uses the network of ", quote(spec.network_service), ", so set ", key,
                     " on that service");
  }
  return {};
}

Result<> check_hook(const Hook& hook) {
  if (hook.command.empty()) return invalid("a hook needs a command");
  WorkloadSpec process;
  process.command = hook.command;
  process.user = hook.user;
  process.working_dir = hook.working_dir;
  process.env = hook.env;
  return validate(process);
}

Result<> check_ports(const ServiceSpec& spec) {
  const auto is_open = [](const auto& network) { return !network.second.internal; };
  const bool way_out = spec.networks.empty() || std::ranges::any_of(spec.networks, is_open);
  for (const ServicePort& port : spec.ports) {
    BERTH_TRY(validate(port));
    if (spec.network_none || !way_out) return invalid("ports cannot be published from only internal networks, or none");
    if (spec.network_host && (port.published != port.target || !port.host_ip.empty()))
      return invalid("on the host's network, port ", port.target, " cannot be published as another or on one address");
  }
  return {};
}

Result<> check_health(const HealthCheck& check) {
  for (const int64_t ms : {check.interval_ms, check.timeout_ms, check.start_period_ms, check.start_interval_ms})
    if (ms < 0 || ms > longest_ms) return invalid("a health check's times must be between zero and a year");
  if (check.test.empty() || check.test == Strings{"NONE"}) return {};
  if (check.test.size() > 1 && (check.test[0] == "CMD" || check.test[0] == "CMD-SHELL")) return {};
  return invalid("a health check's test is NONE, or CMD or CMD-SHELL and then a command");
}

std::map<std::string, bool> node_settings(const ReplicaSpec& spec) {
  const auto is_foreign = [](const VolumeMount& volume) { return !volume.project.empty(); };
  const auto is_qualified = [](const auto& network) { return contains(network.first, '/'); };
  const auto has_addressing = [](const auto& network) { return !network.second.addressing.empty(); };
  return {{"addressing", std::ranges::any_of(spec.networks, has_addressing)},
          {"mac_address", !spec.mac_address.empty()},
          {"shared_volumes", std::ranges::any_of(spec.volumes, is_foreign)},
          {"shared_networks", std::ranges::any_of(spec.networks, is_qualified)},
          {"dns_options", !spec.dns_options.empty()},
          {"dns_search", !spec.dns_search.empty()},
          {"host_access", spec.host_access},
          {"post_start", !spec.post_start.empty()},
          {"pre_stop", !spec.pre_stop.empty()},
          {"unset_env", !spec.unset_env.empty()},
          {"volumes_from", !spec.volumes_from.empty()}};
}

}  // namespace

Result<> validate(const std::string& name, const ServiceSpec& spec) {
  BERTH_TRY(check_name("a service", name));
  if (name == "volumes") return invalid("the name \"volumes\" is reserved");
  BERTH_TRY(validate(static_cast<const WorkloadSpec&>(spec)));
  if (spec.image.empty() && spec.backend.empty()) return invalid("a service needs an image");
  if (spec.replicas < 0 || spec.replicas > max_replicas)
    return invalid("replicas must be between 0 and ", max_replicas);
  if (spec.update_parallelism < 0 || spec.restart.max_attempts < 0 || spec.restart.delay_ms < 0 ||
      spec.restart.delay_ms > longest_ms || spec.reserved_memory_bytes < 0 || spec.reserved_cpu_millis < 0 ||
      spec.max_reschedules < 0 || spec.max_per_node < 0 || spec.update_delay_ms < 0 ||
      spec.update_delay_ms > longest_ms) {
    return invalid("a count, delay or reservation is out of range");
  }
  if ((spec.network_host || spec.network_none) && !spec.networks.empty())
    return invalid("networks cannot be combined with network_mode");
  if ((spec.network_host || spec.network_none) && !spec.mac_address.empty())
    return invalid("mac_address cannot be combined with network_mode");
  if (spec.healthcheck) BERTH_TRY(check_health(*spec.healthcheck));
  BERTH_TRY(validate(spec.constraints));
  BERTH_TRY(check_platform(spec.platform));
  if (spec.start_first && spec.stop_first) return invalid("an update cannot both start first and stop first");
  for (const Hook& hook : spec.post_start) BERTH_TRY(check_hook(hook).within("post_start"));
  for (const Hook& hook : spec.pre_stop) BERTH_TRY(check_hook(hook).within("pre_stop"));
  BERTH_TRY(check_names(spec));
  BERTH_TRY(check_sharing(name, spec));
  return check_ports(spec);
}

Result<> check_extra_hosts(const StringMap& hosts) {
  for (const auto& [host, addresses] : hosts) {
    BERTH_TRY(check_name("a host", host));
    for (const std::string& address : addresses.empty() ? Strings{""} : split(addresses, ' ')) {
      if (address == "host-gateway" || consists_of(lower(address), "0123456789abcdef.:")) continue;
      return invalid("extra_hosts: ", quote(address), " is not an address");
    }
  }
  return {};
}

bool has_host_access(const ReplicaSpec& spec) {
  const auto names_node = [](const auto& host) { return contains(words(host.second), "host-gateway"); };
  return spec.host_access || std::ranges::any_of(spec.extra_hosts, names_node);
}

Strings namespace_lenders(const ReplicaSpec& spec) {
  Strings names{spec.network_service, spec.pid_service, spec.ipc_service};
  std::erase(names, "");
  return names;
}

Strings lenders_of(const ReplicaSpec& spec) {
  Strings names = namespace_lenders(spec);
  for (const VolumesFrom& from : spec.volumes_from) names.push_back(from.service);
  return names;
}

Strings backend_features(const ReplicaSpec& spec) {
  StartRequest request = request_from(spec);
  std::tie(request.network_of, request.pid_of, request.ipc_of) =
      std::tie(spec.network_service, spec.pid_service, spec.ipc_service);
  return features_needed(request);
}

Strings node_features(const ReplicaSpec& spec) {
  Strings names = backend_features(spec);
  for (const auto& [name, needed] : node_settings(spec))
    if (needed) names.push_back(name);
  return names;
}

bool is_known_to_node(const std::string& feature) {
  return contains(known_features(), feature) || node_settings({}).contains(feature);
}

std::vector<Address> fixed_addresses(const ReplicaSpec& spec) {
  std::vector<Address> addresses;
  for (const auto& [name, membership] : spec.networks) {
    for (const std::string* text : {&membership.ipv4_address, &membership.ipv6_address})
      if (!text->empty()) addresses.push_back(Address::parse(*text).value_or({}));
  }
  return addresses;
}

Result<Strings> dependency_order(const std::map<std::string, std::map<std::string, Dependency>>& needs) {
  Strings order;
  Strings path;
  std::map<std::string, bool> finished;
  const std::function<Result<>(const std::string&)> visit = [&](const std::string& name) -> Result<> {
    const auto [state, fresh] = finished.emplace(name, false);
    if (!fresh)
      return state->second ? Result<>() : invalid("services depend on each other: ", join(path, " -> "), " -> ", name);
    path.push_back(name);
    for (const auto& [needed, how] : needs.at(name)) {
      if (needs.contains(needed)) {
        BERTH_TRY(visit(needed));
      } else if (!how.optional) {
        return invalid("service ", quote(name), " depends on ", quote(needed), ", which is not there");
      }
    }
    path.pop_back();
    state->second = true;
    order.push_back(name);
    return {};
  };
  for (const auto& [name, unused] : needs) BERTH_TRY(visit(name));
  return order;
}

std::optional<std::string> reach_beyond_project(const WorkloadSpec& spec) {
  // A list of what is safe, so that a feature added later is refused until someone has thought about it.
  const Strings harmless = words(
      "working_dir user hostname stdin tty log_limit network_none memory_bytes cpu_millis pids_limit read_only_root "
      "tmpfs shm_bytes cap_drop volumes files no_init domain_name group_add cpuset cpu_shares swap_bytes oom_score_adj "
      "no_log tmpfs_options volume_subpath");
  if (spec.image.empty()) return "work with no image";
  for (const std::string& feature : features_needed(request_from(spec)))
    if (!contains(harmless, feature)) return feature;
  for (const VolumeMount& volume : spec.volumes)
    if (!volume.project.empty()) return "a volume that is not the project's";
  if (!spec.apparmor_profile.empty()) return "apparmor_profile";
  if (spec.pids_limit < 0) return "an unlimited pids_limit";
  if (spec.cpu_shares > usual_cpu_shares) return cat("cpu_shares above ", usual_cpu_shares);
  if (spec.oom_score_adj < 0) return "a negative oom_score_adj";
  for (const Tmpfs& tmpfs : spec.tmpfs)
    if (contains(tmpfs.flags, "dev")) return "devices on a tmpfs";
  if (spec.isolation == Isolation::none) return "isolation none";
  if (!spec.backend.empty() && !spec.isolation) return "a backend by name, unless it also asks for an isolation";
  return std::nullopt;
}

std::optional<std::string> reach_beyond_project(const ReplicaSpec& spec) {
  if (has_host_access(spec)) return "host access";
  if (!spec.dns.empty()) return "dns";  // The node would send its queries, from the node's own network.
  for (const auto& [name, membership] : spec.networks) {
    if (membership.external) return cat("the external network ", name);
    if (!membership.project.empty()) return "a network of another project";
  }
  return reach_beyond_project(static_cast<const WorkloadSpec&>(spec));
}

std::optional<std::string> reach_beyond_project(const ServiceSpec& spec) {
  for (const ServicePort& port : spec.ports)
    if (port.published != 0 && port.published < first_unprivileged_port) return cat("port ", port.published);
  return reach_beyond_project(static_cast<const ReplicaSpec&>(spec));
}

std::optional<std::string> reach_through_sharing(const std::string& name,
                                                 const std::multimap<std::string, ReplicaSpec>& services) {
  Strings reached{name};
  const auto add = [&reached](const std::string& other) {
    if (!contains(reached, other)) reached.push_back(other);
  };
  for (size_t index = 0; index < reached.size(); ++index) {
    const std::string current = reached[index];
    for (const auto& [other, spec] : services) {
      // A namespace is shared both ways.
      if (contains(namespace_lenders(spec), current)) add(other);
      if (other != current) continue;
      if (const auto reach = reach_beyond_project(spec))
        return current == name ? *reach : cat("what it shares with service ", quote(current), ", which has ", *reach);
      for (const std::string& lender : lenders_of(spec)) add(lender);
    }
  }
  return std::nullopt;
}

std::optional<HealthCheck> resolve_health(const std::optional<HealthCheck>& asked,
                                          const std::optional<HealthCheck>& image) {
  HealthCheck check = asked.value_or(HealthCheck{});
  for (const HealthCheck& fallback : {image.value_or(HealthCheck{}), HealthCheck{{}, 30'000, 30'000, 0, 0, 3}}) {
    if (check.test.empty()) check.test = fallback.test;
    if (check.retries <= 0) check.retries = fallback.retries;
    for (const auto time : {&HealthCheck::interval_ms, &HealthCheck::timeout_ms, &HealthCheck::start_period_ms,
                            &HealthCheck::start_interval_ms}) {
      if (check.*time == 0) check.*time = fallback.*time;
    }
  }
  return check.test.size() > 1 ? std::optional(check) : std::nullopt;
}

std::map<std::string, Membership> networks_of(const std::string& project, const ReplicaSpec& spec) {
  std::map<std::string, Membership> networks;
  for (const auto& [name, membership] : spec.networks)
    networks[contains(name, '/') ? name : cat(membership.external ? "" : project, '/', name)] = membership;
  if (networks.empty() && !spec.network_host && !spec.network_none && spec.network_service.empty())
    networks[project + "/default"];
  return networks;
}

}  // namespace berth
