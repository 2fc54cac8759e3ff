// SPDX-License-Identifier: Apache-2.0
#include "plugins/docker/containers/container_config.hpp"

#include <set>

#include "internal/container/mount_options.hpp"
#include "internal/device_rules.hpp"
#include "plugins/docker/init/protocol.hpp"
#include "support/container/privileges.hpp"
#include "support/launch.hpp"
#include "support/text.hpp"

namespace berth::docker {
namespace {

constexpr int64_t cpu_period_us = 100'000;
/// Before the id of the container whose namespace is shared.
constexpr std::string_view shared_mode = "container:";

std::string key_of(const Port& port) { return cat(port.target, '/', name_of(port.protocol)); }

Json mounts_of(const Owner& owner, const StartRequest& request, const Provisions& provisions) {
  Json mounts = Json::array();
  const auto add = [&mounts](const char* type, const std::string& source, const std::string& target,
                             bool read_only) -> Json& {
    return mounts.append(
        Json::object({{"Type", type}, {"Source", source}, {"Target", target}, {"ReadOnly", read_only}}));
  };
  const auto add_bind = [&add](const Bind& bind, bool read_only) {
    Json& mount = add("bind", bind.source, bind.target, read_only);
    if (bind.propagation != Propagation::none)
      mount.put("BindOptions", Json::object({{"Propagation", name_of(bind.propagation)}}));
  };
  for (const Bind& bind : request.binds) add_bind(bind, false);
  for (const Bind& bind : request.read_only_binds) add_bind(bind, true);
  Strings subpath_targets;
  for (size_t index = 0; index < request.volumes.size(); ++index) {
    const VolumeMount& volume = request.volumes[index];
    const bool whole = volume.subpath.empty();
    if (!whole) subpath_targets.push_back(volume.target);
    add("volume", owner.name_in(volume.project, volume.name),
        whole ? volume.target : cat(sockets_path, '/', whole_volume_name(index)), whole && volume.read_only)
        .put("VolumeOptions", Json::object({{"NoCopy", !whole || volume.no_copy}}));
  }
  for (const OwnFile& own : provisions.own_files) {
    bool replaced = contains(subpath_targets, own.target);
    for (const Json& mount : mounts) replaced |= mount["Target"].string() == own.target;
    if (!replaced) add("bind", own.source, own.target, !own.writable);
  }
  return mounts;
}

std::string options_of(const Tmpfs& tmpfs) {
  Strings options{tmpfs.executable ? "exec" : "noexec", cat("uid=", tmpfs.uid), cat("gid=", tmpfs.gid)};
  if (tmpfs.mode) options.push_back("mode=" + container::octal(*tmpfs.mode));
  if (tmpfs.bytes > 0) options.push_back(cat("size=", tmpfs.bytes));
  if (tmpfs.percent > 0) options.push_back(cat("size=", tmpfs.percent, '%'));
  options.insert(options.end(), tmpfs.flags.begin(), tmpfs.flags.end());
  return join(options, ",");
}

/// The engine adds each of the image's variables that is not named. A name with no value keeps it out.
Strings environment_of(const StartRequest& request, const EngineImage& image) {
  Strings env = request.env;
  for (const std::string& entry : image.env) {
    if (const std::string_view name = cut(entry, '=').first; !env_value(request.env, name)) env.emplace_back(name);
  }
  return env;
}

Json devices_of(const std::vector<Device>& devices) {
  Json list = Json::array();
  for (const Device& device : devices) {
    list.append(Json::object(
        {{"PathOnHost", device.source}, {"PathInContainer", device.target}, {"CgroupPermissions", device.access}}));
  }
  return list;
}

void add_confinement(Json& host, const StartRequest& request) {
  host.put("ReadonlyRootfs", request.read_only_root);
  host.put("Privileged", request.privileged);
  host.put("CapAdd", to_json(request.cap_add));
  host.put("CapDrop", to_json(request.cap_drop));
  host.put("GroupAdd", to_json(request.group_add));
  host.put("Sysctls", to_json(request.sysctls));
  Json& security = host.put("SecurityOpt", Json::array());
  if (request.no_seccomp) security.append("seccomp=unconfined");
  if (!request.apparmor_profile.empty()) security.append("apparmor=" + request.apparmor_profile);
  if (!request.privileged) security.append(request.new_privileges ? "no-new-privileges=false" : "no-new-privileges");
  host.put("Devices", devices_of(request.devices));
  host.put("DeviceCgroupRules", to_json(request.device_rules));
}

/// The engine asks for every capability that there is, and fails where the machine lacks one.
void spell_out_privilege(Json& host, const Sandbox& sandbox, const Strings& lacking) {
  host.put("Privileged", false);
  host.put("CapAdd", to_json(Strings{"ALL"}));
  host.put("CapDrop", to_json(lacking));
  host.put("SecurityOpt", to_json(Strings{"seccomp=unconfined", "apparmor=unconfined", "label=disable"}));
  host.put("DeviceCgroupRules", to_json(Strings{"a *:* rwm"}));
  for (const char* key : {"MaskedPaths", "ReadonlyPaths"}) host.put(key, Json::array());
  std::vector<Device> devices = sandbox.devices;
  for (const container::DeviceNode& node : container::node_devices()) devices.push_back({node.path, node.path});
  host.put("Devices", devices_of(devices));
}

void add_limits(Json& host, const Sandbox& sandbox) {
  if (sandbox.memory_bytes > 0) {
    host.put("Memory", sandbox.memory_bytes);
    host.put("MemorySwap", sandbox.swap_bytes < 0 ? -1 : sandbox.memory_bytes + sandbox.swap_bytes);
  }
  if (sandbox.cpu_millis > 0) {
    host.put("CpuPeriod", cpu_period_us);
    host.put("CpuQuota", sandbox.cpu_millis * cpu_period_us / 1000);
  }
  host.put("CpuShares", sandbox.cpu_shares);
  host.put("CpusetCpus", sandbox.cpuset);
  host.put("OomScoreAdj", sandbox.oom_score_adj);
  if (sandbox.pids_limit != 0) host.put("PidsLimit", sandbox.pids_limit);
  if (sandbox.shm_bytes > 0) host.put("ShmSize", sandbox.shm_bytes);
  Json& ulimits = host.put("Ulimits", Json::array());
  for (const auto& [name, limit] : sandbox.ulimits)
    ulimits.append(Json::object({{"Name", name}, {"Soft", limit.soft}, {"Hard", limit.hard}}));
}

// The default driver mangles what is not UTF-8, and most others cannot be read back at all.
Json log_config_of(const StartRequest& request) {
  if (request.no_log) return Json::object({{"Type", "none"}});
  // The engine adds the other fields itself, by its own names for the container.
  if (const auto tag = request.journal.find("SYSLOG_IDENTIFIER"); tag != request.journal.end())
    return Json::object({{"Type", "journald"}, {"Config", Json::object({{"tag", tag->second}})}});
  const LogLimit log = request.log_limit.value_or(LogLimit{});
  const StringMap options{{"max-size", cat(log.file_bytes)}, {"max-file", cat(log.files)}, {"compress", "false"}};
  return Json::object({{"Type", "local"}, {"Config", to_json(options)}});
}

void add_namespaces(Json& config, Json& host, const StartRequest& request, const StringMap& lenders) {
  const auto mode_of = [&lenders](const std::string& lender) { return cat(shared_mode, lenders.at(lender)); };
  // Any instance may be asked to lend its own, and the engine must know beforehand.
  host.put("IpcMode", request.ipc_host ? "host" : request.ipc_of.empty() ? "shareable" : mode_of(request.ipc_of));
  host.put("PidMode", request.pid_host ? "host" : request.pid_of.empty() ? "" : mode_of(request.pid_of));
  if (request.uts_host) host.put("UTSMode", "host");
  if (!request.network_of.empty()) host.put("NetworkMode", mode_of(request.network_of));
  // The engine refuses a host name beside either.
  if (request.uts_host || !request.network_of.empty()) return;
  config.put("Hostname", request.hostname);
  config.put("Domainname", request.domain_name);
}

std::set<std::pair<std::string, std::string>> mounts_in(const Json& host) {
  std::set<std::pair<std::string, std::string>> mounts;
  for (const Json& mount : host["Mounts"]) mounts.emplace(mount["Target"].string(), mount["Source"].string());
  return mounts;
}

void add_network(Json& config, Json& host, const Owner& owner, const StartRequest& request) {
  if (request.network_host) host.put("NetworkMode", "host");
  if (request.network || request.network_none) {
    config.put("NetworkDisabled", true);
    host.put("NetworkMode", "none");
  }
  if (!request.networks.empty()) {
    const std::string first = owner.name_in(request.networks[0].project, request.networks[0].name);
    host.put("NetworkMode", first);
    config.put("NetworkingConfig",
               Json::object({{"EndpointsConfig", Json::object({{first, endpoint_config(request.networks[0])}})}}));
  }
  std::map<std::string, std::vector<StringMap>> bindings;
  Json& exposed = config.put("ExposedPorts", Json::object());
  for (const Port& port : request.ports) {
    const std::string range =
        port.published == 0 ? "" : cat(port.published, port.published_last > 0 ? cat('-', port.published_last) : "");
    bindings[key_of(port)].push_back({{"HostIp", port.host_ip}, {"HostPort", range}});
    exposed.put(key_of(port), Json::object());
  }
  host.put("PortBindings", to_json(bindings));
}

}  // namespace

Result<> check_request(const StartRequest& request) {
  for (const Tmpfs& tmpfs : request.tmpfs) BERTH_TRY(container::flags_of(tmpfs));
  BERTH_TRY(container::parse_device_rules(request.device_rules));
  if (request.uts_host && !request.domain_name.empty())
    return invalid("a workload that shares the node's host name cannot have a domain name of its own");
  return {};
}

Json endpoint_config(const OwnNetwork& network) { return Json::object({{"Aliases", to_json(network.aliases)}}); }

Json container_config(const Owner& owner, const StartRequest& request, const Provisions& provisions) {
  StringMap labels = request.labels;
  for (const char* ours : {instance_label, root_label}) labels.erase(ours);
  const bool lasting = !request.lasting_root.empty();
  labels[lasting ? root_label : instance_label] = lasting ? request.lasting_root : request.id;
  // With an entrypoint of ours, the engine adds nothing of the image's. The host restarts, and checks health.
  const Strings entrypoint =
      provisions.local ? Strings{init_path, std::string(start_socket)} : Strings{request.argv.front()};
  Json config =
      Json::object({{"Image", provisions.image.id},
                    {"Entrypoint", to_json(entrypoint)},
                    {"Cmd", to_json(Strings(request.argv.begin() + (provisions.local ? 0 : 1), request.argv.end()))},
                    {"Env", to_json(environment_of(request, provisions.image))},
                    {"User", request.user},
                    {"WorkingDir", request.working_dir.empty() ? "/" : request.working_dir},
                    {"Tty", request.tty.has_value()},
                    {"OpenStdin", request.open_stdin},
                    {"StdinOnce", request.open_stdin},
                    {"Labels", owner.labels(labels)},
                    {"Healthcheck", Json::object({{"Test", to_json(Strings{"NONE"})}})}});
  Json host = Json::object({{"RestartPolicy", Json::object({{"Name", "no"}})},
                            {"Init", !provisions.local && !request.no_init},
                            {"Mounts", mounts_of(owner, request, provisions)}});
  Json& tmpfs = host.put("Tmpfs", Json::object());
  for (const Tmpfs& each : request.tmpfs) tmpfs.put(each.target, options_of(each));
  add_confinement(host, request);
  if (request.privileged && !provisions.lacking_capabilities.empty())
    spell_out_privilege(host, request, provisions.lacking_capabilities);
  add_limits(host, request);
  host.put("LogConfig", log_config_of(request));
  add_network(config, host, owner, request);
  add_namespaces(config, host, request, provisions.lenders);
  config.put("HostConfig", std::move(host));
  return config;
}

Json seeding_config(const Owner& owner, const std::string& id, const std::string& image,
                    const std::vector<Bind>& binds) {
  Json mounts = Json::array();
  for (const Bind& bind : binds) {
    const StringMap options{{"type", "none"}, {"o", "bind"}, {"device", bind.source}};
    const Json driver = Json::object({{"Name", "local"}, {"Options", to_json(options)}});
    mounts.append(Json::object(
        {{"Type", "volume"}, {"Target", bind.target}, {"VolumeOptions", Json::object({{"DriverConfig", driver}})}}));
  }
  return Json::object({{"Image", image},
                       {"Entrypoint", to_json(Strings{"/never"})},
                       {"NetworkDisabled", true},
                       {"Labels", owner.labels({{instance_label, id}})},
                       {"HostConfig", Json::object({{"Mounts", mounts}})}});
}

Json draft_config(const Owner& owner, const StartRequest& request, const std::string& image) {
  return Json::object({{"Image", image},
                       {"Entrypoint", to_json(Strings{"/never"})},
                       {"WorkingDir", request.working_dir.empty() ? "/" : request.working_dir},
                       {"NetworkDisabled", true},
                       {"Labels", owner.labels({{root_label, request.lasting_root}})},
                       {"HostConfig", Json::object({{"Mounts", mounts_of(owner, request, {})}})}});
}

// To the engine zero means "as it is", so a limit is lifted by one that cannot be reached.
Json limit_changes(const Json& inspected, const Sandbox& limits) {
  Json wanted = Json::object();
  add_limits(wanted, limits);
  const Json& has = inspected["HostConfig"];
  Json changes;
  // The engine does not pass -1 on for swap, and takes each of a pair only with the other.
  using Limits = std::map<std::string, int64_t>;
  for (const Limits& lifted : {Limits{{"Memory", int64_t{1} << 60}, {"MemorySwap", int64_t{1} << 61}},
                               Limits{{"CpuQuota", -1}, {"CpuPeriod", cpu_period_us}}, Limits{{"CpuShares", 1024}},
                               Limits{{"PidsLimit", -1}}}) {
    const auto values_in = [&lifted](const Json& host) {
      Limits values = lifted;
      for (auto& [key, value] : values) value = host[key].integer() > 0 ? host[key].integer() : value;
      return values;
    };
    if (values_in(has) == values_in(wanted)) continue;
    for (const auto& [key, value] : values_in(wanted)) changes.put(key, value);
  }
  if (!limits.cpuset.empty() && limits.cpuset != has["CpusetCpus"].string()) changes.put("CpusetCpus", limits.cpuset);
  return changes;
}

bool has_environment(const Json& inspected, const Strings& env) {
  std::set<std::string> has;
  for (const Json& entry : inspected["Config"]["Env"]) {
    if (contains(entry.string(), '=')) has.insert(entry.string());
  }
  return has == std::set(env.begin(), env.end());
}

Strings mount_targets(const Json& config) {
  Strings targets;
  for (const Json& mount : config["HostConfig"]["Mounts"]) targets.push_back(mount["Target"].string());
  for (const Json& tmpfs : config["HostConfig"]["Tmpfs"]) targets.push_back(tmpfs.key());
  return targets;
}

bool can_run_as(const Json& inspected, const Json& config) {
  const Json& has = inspected["HostConfig"];
  const Json& wanted = config["HostConfig"];
  for (const char* key : {"NetworkMode", "PidMode", "IpcMode"}) {
    const bool shared = has[key].string().starts_with(shared_mode) || wanted[key].string().starts_with(shared_mode);
    if (shared && has[key].string() != wanted[key].string()) return false;
  }
  return mounts_in(has) == mounts_in(wanted);
}

bool has_subpaths(const Sandbox& sandbox) {
  return std::ranges::any_of(sandbox.volumes, [](const VolumeMount& volume) { return !volume.subpath.empty(); });
}

}  // namespace berth::docker
