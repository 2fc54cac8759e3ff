// SPDX-License-Identifier: Apache-2.0
// A container's settings, as Docker shows them. They follow from its spec. Only where that has lost the client's own
// words are those shown instead.
#include "core/api/docker/containers/facts.hpp"
#include "core/api/docker/times.hpp"
#include "core/policy/services/containers.hpp"

namespace berth::api::docker {
namespace {

Json list_or_null(const Strings& items) { return items.empty() ? Json() : to_json(items); }

Json set_of(const auto& keys) {
  Json set;
  for (const std::string& key : keys) set.put(key, Json::object());
  return set;
}

Strings environment_of(const engine::Container& container, const ImageConfig& image, const Json& said) {
  Strings env;
  for (const Json& entry : said) env.push_back(entry.string());
  for (const auto& [name, value] : container.standalone ? StringMap() : container.version.spec.env)
    env.push_back(cat(name, '=', value));
  std::set<std::string> names;
  for (const std::string& entry : env) names.emplace(cut(entry, '=').first);
  for (const std::string& entry : image.env) {
    if (!names.contains(std::string(cut(entry, '=').first))) env.push_back(entry);
  }
  return env;
}

Json health_settings_of(const std::optional<HealthCheck>& asked, const std::optional<HealthCheck>& of_image) {
  if (!asked && !of_image) return {};
  const HealthCheck own = asked.value_or(HealthCheck{});
  const HealthCheck other = of_image.value_or(HealthCheck{});
  Json shown = Json::object({{"Test", to_json(own.test.empty() ? other.test : own.test)}});
  for (const auto& [name, period] :
       {std::pair("Interval", &HealthCheck::interval_ms), std::pair("Timeout", &HealthCheck::timeout_ms),
        std::pair("StartPeriod", &HealthCheck::start_period_ms),
        std::pair("StartInterval", &HealthCheck::start_interval_ms)}) {
    if (const int64_t ms = own.*period != 0 ? own.*period : other.*period; ms != 0)
      shown.put(name, std::min(ms, INT64_MAX / ns_per_ms) * ns_per_ms);
  }
  if (own.retries != 0 || other.retries != 0) shown.put("Retries", own.retries != 0 ? own.retries : other.retries);
  return shown;
}

Json restart_policy_of(const RestartPolicy& policy) {
  const bool unless_stopped = policy.when == RestartWhen::always && !policy.at_boot;
  return Json::object(
      {{"Name", unless_stopped ? "unless-stopped" : name_of(policy.when)}, {"MaximumRetryCount", policy.max_attempts}});
}

Json port_bindings_of(const ServicePorts& ports) {
  std::map<std::string, std::vector<StringMap>> bindings;
  for (const ServicePort& port : one_by_one(ports)) {
    const std::string numbers = port.published == 0 ? ""
                                : port.is_fixed()   ? cat(port.published)
                                                    : cat(port.published, '-', port.published_last);
    bindings[cat(port.target, '/', name_of(port.protocol))].push_back(
        {{"HostIp", port.host_ip}, {"HostPort", numbers}});
  }
  return to_json(bindings);
}

void add_limits(Json& shown, const ReplicaSpec& spec) {
  constexpr int64_t usual_shm_bytes = int64_t{64} << 20;
  const int64_t swap = spec.no_swap ? 0 : spec.swap_bytes != 0 ? spec.swap_bytes : spec.memory_bytes;
  Json ulimits;
  for (const auto& [name, limit] : spec.ulimits)
    ulimits.append(Json::object({{"Name", name}, {"Soft", limit.soft}, {"Hard", limit.hard}}));
  Json devices = Json::array();
  for (const Device& device : spec.devices)
    devices.append(Json::object(
        {{"PathOnHost", device.source}, {"PathInContainer", device.target}, {"CgroupPermissions", device.access}}));
  for (const Json& member :
       Json::object({{"Memory", spec.memory_bytes},
                     {"MemorySwap", swap < 0 ? -1 : spec.memory_bytes + swap},
                     {"MemoryReservation", spec.reserved_memory_bytes},
                     {"MemorySwappiness", Json()},
                     {"NanoCpus", shown.find("CpuQuota") != nullptr ? 0 : spec.cpu_millis * 1'000'000},
                     {"CpuQuota", 0},
                     {"CpuPeriod", 0},
                     {"CpuShares", spec.cpu_shares},
                     {"CpusetCpus", spec.cpuset},
                     {"PidsLimit", spec.pids_limit > 0 ? Json(spec.pids_limit) : Json()},
                     {"OomKillDisable", false},
                     {"OomScoreAdj", spec.oom_score_adj},
                     {"ShmSize", spec.shm_bytes != 0 ? spec.shm_bytes : usual_shm_bytes},
                     {"Ulimits", ulimits},
                     {"Devices", devices},
                     {"DeviceCgroupRules", list_or_null(spec.device_rules)}})) {
    if (shown.find(member.key()) == nullptr) shown.put(member.key(), member);
  }
}

Json bind_shown(const Bind& bind, bool writable) {
  return Json::object({{"Type", "bind"},
                       {"Source", bind.source},
                       {"Destination", bind.target},
                       {"Mode", writable ? "" : "ro"},
                       {"RW", writable},
                       {"Propagation", name_of(bind.propagation)}});
}

Json volume_shown(const VolumeRecord& volume, const std::string& target, bool writable) {
  return Json::object({{"Type", "volume"},
                       {"Name", volume.full_name()},
                       {"Source", volume.device},
                       {"Destination", target},
                       {"Driver", "local"},
                       {"Mode", writable ? "" : "ro"},
                       {"RW", writable},
                       {"Propagation", ""}});
}

}  // namespace

Strings command_line_of(const engine::Container& container, Inventory& inventory) {
  return resolve_start(container.version.spec, inventory.image_of(container).config, {}, {}, {}).value_or({}).argv;
}

Json config_of(const engine::Container& container, Inventory& inventory) {
  const ReplicaSpec& spec = container.version.spec;
  const ImageConfig& image = inventory.image_of(container).config;
  const Json said = settings_of(container.standalone).take("Config");
  const Strings entrypoint = spec.entrypoint.value_or(image.entrypoint);
  const Strings argv = command_line_of(container, inventory);
  Strings env = environment_of(container, image, said["Env"]);
  for (std::string& entry : env) {
    if (inventory.request.read_only) entry = cat(cut(entry, '=').first, '=');
  }
  Json shown = Json::object(
      {{"Hostname", container.run.hostname.empty() ? spec.hostname : container.run.hostname},
       {"Domainname", spec.domain_name},
       {"User", spec.user.empty() ? image.user : spec.user},
       {"AttachStdin", said["AttachStdin"].boolean()},
       {"AttachStdout", said["AttachStdout"].boolean()},
       {"AttachStderr", said["AttachStderr"].boolean()},
       {"Tty", spec.tty.has_value()},
       {"OpenStdin", spec.open_stdin},
       {"StdinOnce", container.standalone && container.standalone->stdin_once},
       {"Env", to_json(env)},
       {"Cmd", list_or_null({argv.begin() + std::min(std::ssize(entrypoint), std::ssize(argv)), argv.end()})},
       {"Entrypoint", list_or_null(entrypoint)},
       {"Image", spec.image},
       {"Volumes", set_of(image.volumes)},
       {"WorkingDir", spec.working_dir.empty() ? image.working_dir : spec.working_dir},
       {"OnBuild", Json()},
       {"Labels", to_json(inventory.labels_of(container))}});
  Json volumes = shown.take("Volumes");
  for (const Json& path : said["Volumes"]) volumes.put(path.key(), Json::object());
  shown.put("Volumes", std::move(volumes));
  const std::string& stop_signal = spec.stop_signal.empty() ? image.stop_signal : spec.stop_signal;
  const Json optional =
      Json::object({{"ExposedPorts", set_of(inventory.exposed_ports_of(container))},
                    {"Healthcheck", health_settings_of(spec.healthcheck, image.healthcheck)},
                    {"StopSignal", stop_signal.empty() ? Json() : Json(stop_signal)},
                    {"MacAddress", spec.mac_address.empty() ? Json() : Json(spec.mac_address)},
                    {"StopTimeout", container.standalone || !spec.stop_grace_ms ? said["StopTimeout"]
                                                                                : Json(*spec.stop_grace_ms / 1000)}});
  for (const Json& member : optional) {
    if (!member.is_null()) shown.put(member.key(), member);
  }
  return shown;
}

std::string network_mode_of(const engine::Container& container, Inventory& inventory) {
  const std::string& lender = container.version.spec.network_service;
  if (!lender.empty()) {
    const auto found = inventory.request.engine.containers->find(
        container.standalone ? lender : cat(container.project, '-', lender, "-1"));
    return "container:" + (found ? policy::long_id(found->id) : lender);
  }
  if (container.standalone) return settings_of(container.standalone)["HostConfig"]["NetworkMode"].string();
  const auto networks = inventory.networks_of(container);
  return networks.empty() ? "none" : name_of_network(networks.front().first);
}

Json host_config_of(const engine::Container& container, Inventory& inventory) {
  const ReplicaSpec& spec = container.version.spec;
  Json shown = settings_of(container.standalone).take("HostConfig");
  shown.put("NetworkMode", network_mode_of(container, inventory));
  Strings binds;
  for (const Json& mount : container.standalone ? Json() : mounts_of(container, inventory)) {
    const std::string& source = mount[mount["Type"].string() == "bind" ? "Source" : "Name"].string();
    binds.push_back(cat(source, ':', mount["Destination"].string(), mount["RW"].boolean() ? ":rw" : ":ro"));
  }
  Strings extra_hosts;
  for (const auto& [host, addresses] : spec.extra_hosts)
    for (const std::string& address : words(addresses)) extra_hosts.push_back(cat(host, ':', address));
  const char* log_driver = spec.no_log ? "none" : spec.journal_tag ? "journald" : "json-file";
  for (const Json& member :
       Json::object({{"Binds", list_or_null(binds)},
                     {"LogConfig", Json::object({{"Type", log_driver}, {"Config", Json::object()}})},
                     {"PortBindings", port_bindings_of(container.policy.ports)},
                     {"RestartPolicy", restart_policy_of(container.policy.restart)},
                     {"AutoRemove", container.standalone && container.standalone->auto_remove},
                     {"VolumeDriver", ""},
                     {"VolumesFrom", Json()},
                     {"CapAdd", list_or_null(spec.cap_add)},
                     {"CapDrop", list_or_null(spec.cap_drop)},
                     {"CgroupnsMode", "private"},
                     {"Dns", to_json(spec.dns)},
                     {"DnsOptions", to_json(spec.dns_options)},
                     {"DnsSearch", to_json(spec.dns_search)},
                     {"ExtraHosts", list_or_null(extra_hosts)},
                     {"GroupAdd", list_or_null(spec.group_add)},
                     {"IpcMode", spec.ipc_host ? "host" : "private"},
                     {"PidMode", spec.pid_host ? "host" : ""},
                     {"UTSMode", spec.uts_host ? "host" : ""},
                     {"UsernsMode", ""},
                     {"Links", Json()},
                     {"Privileged", spec.privileged},
                     {"PublishAllPorts", false},
                     {"ReadonlyRootfs", spec.read_only_root},
                     {"SecurityOpt", Json()},
                     {"Sysctls", spec.sysctls.empty() ? Json() : to_json(spec.sysctls)},
                     {"Init", spec.init ? Json(true) : Json()},
                     {"Runtime", container.version.backend},
                     {"Isolation", ""}})) {
    if (shown.find(member.key()) == nullptr) shown.put(member.key(), member);
  }
  add_limits(shown, spec);
  return shown;
}

Json mounts_of(const engine::Container& container, Inventory& inventory) {
  Json shown = Json::array();
  for (const VolumeMount& mount : container.mounts.volumes) {
    if (mount.name.empty()) continue;
    const std::string key = cat(mount.project.empty() ? container.project : mount.project, '/', mount.name);
    shown.append(volume_shown(inventory.volume(key), mount.target, !mount.read_only));
  }
  for (const bool writable : {true, false}) {
    for (const Bind& bind : writable ? container.mounts.binds : container.mounts.read_only_binds) {
      const Strings& devices = container.policy.device_volumes;
      const auto device =
          std::ranges::find_if(devices, [&](const auto& it) { return inventory.volume(it).device == bind.source; });
      shown.append(device != devices.end() ? volume_shown(inventory.volume(*device), bind.target, writable)
                                           : bind_shown(bind, writable));
    }
  }
  return shown;
}

}  // namespace berth::api::docker
