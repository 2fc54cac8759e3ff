#include "plugins/docker/container_config.hpp"

#include "plugins/docker/frames.hpp"
#include "plugins/docker/init/protocol.hpp"
#include "support/container/privileges.hpp"
#include "support/launch.hpp"
#include "support/text.hpp"

namespace berth::docker {
namespace {

/// The engine makes this up for a container that it last saw running.
constexpr int code_when_found_dead = 255;

constexpr int64_t cpu_period_us = 100'000;

std::string key_of(const Port& port) { return cat(port.target, '/', name_of(port.protocol)); }

Json mounts_of(const Owner& owner, const StartRequest& request, const Provisions& provisions) {
  Json mounts = Json::array();
  const auto add = [&mounts](const char* type, const std::string& source, const std::string& target,
                             bool read_only) -> Json& {
    return mounts.append(
        Json::object({{"Type", type}, {"Source", source}, {"Target", target}, {"ReadOnly", read_only}}));
  };
  for (const Bind& bind : request.binds) add("bind", bind.source, bind.target, false);
  for (const Bind& bind : request.read_only_binds) add("bind", bind.source, bind.target, true);
  for (const VolumeMount& volume : request.volumes) {
    add("volume", owner.name_in(volume.project, volume.name), volume.target, volume.read_only)
        .put("VolumeOptions", Json::object({{"NoCopy", volume.no_copy}}));
  }
  for (const Bind& own : provisions.own_files) {
    bool replaced = false;
    for (const Json& mount : mounts) replaced |= mount["Target"].string() == own.target;
    if (!replaced) add("bind", own.source, own.target, true);
  }
  return mounts;
}

std::string options_of(const Tmpfs& tmpfs) {
  std::array<char, 12> mode{};
  std::to_chars(mode.begin(), mode.end() - 1, tmpfs.mode.value_or(01777), 8);
  return cat(tmpfs.executable ? "exec" : "noexec", ",mode=", mode.data(), ",uid=", tmpfs.uid, ",gid=", tmpfs.gid,
             tmpfs.bytes > 0 ? cat(",size=", tmpfs.bytes) : "");
}

Json devices_of(const std::vector<Device>& devices) {
  Json list = Json::array();
  for (const Device& device : devices) {
    list.append(Json::object(
        {{"PathOnHost", device.source}, {"PathInContainer", device.target}, {"CgroupPermissions", device.access}}));
  }
  return list;
}

void add_confinement(Json& host, const Sandbox& sandbox) {
  host.put("ReadonlyRootfs", sandbox.read_only_root);
  host.put("Privileged", sandbox.privileged);
  host.put("CapAdd", to_json(sandbox.cap_add));
  host.put("CapDrop", to_json(sandbox.cap_drop));
  host.put("Sysctls", to_json(sandbox.sysctls));
  Json& security = host.put("SecurityOpt", Json::array());
  if (sandbox.no_seccomp) security.append("seccomp=unconfined");
  if (!sandbox.privileged) security.append(sandbox.new_privileges ? "no-new-privileges=false" : "no-new-privileges");
  host.put("Devices", devices_of(sandbox.devices));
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
    for (const char* key : {"Memory", "MemorySwap"}) host.put(key, sandbox.memory_bytes);
  }
  if (sandbox.cpu_millis > 0) {
    host.put("CpuPeriod", cpu_period_us);
    host.put("CpuQuota", sandbox.cpu_millis * cpu_period_us / 1000);
  }
  if (sandbox.pids_limit != 0) host.put("PidsLimit", sandbox.pids_limit);
  if (sandbox.shm_bytes > 0) host.put("ShmSize", sandbox.shm_bytes);
  Json& ulimits = host.put("Ulimits", Json::array());
  for (const auto& [name, limit] : sandbox.ulimits)
    ulimits.append(Json::object({{"Name", name}, {"Soft", limit.soft}, {"Hard", limit.hard}}));
  // The default driver mangles what is not UTF-8, and others cannot be read back at all.
  const LogLimit log = sandbox.log_limit.value_or(LogLimit{});
  const StringMap options{{"max-size", cat(log.file_bytes)}, {"max-file", cat(log.files)}, {"compress", "false"}};
  host.put("LogConfig", Json::object({{"Type", "local"}, {"Config", to_json(options)}}));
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

std::vector<Port> ports_in(const Json& bindings) {
  std::vector<Port> ports;
  for (const Json& target : bindings) {
    const auto [number, protocol] = cut(target.key(), '/');
    for (const Json& binding : target) {
      const std::string& address = binding["HostIp"].string();
      const Port port{.target = parse_integer<uint16_t>(number).value_or(0),
                      .published = parse_integer<uint16_t>(binding["HostPort"].string()).value_or(0),
                      .host_ip = address == "0.0.0.0" || address == "::" ? "" : address,
                      .protocol = protocol == "udp" ? Protocol::udp : Protocol::tcp};
      if (!contains(ports, port)) ports.push_back(port);
    }
  }
  return ports;
}

}  // namespace

Json endpoint_config(const OwnNetwork& network) { return Json::object({{"Aliases", to_json(network.aliases)}}); }

Json container_config(const Owner& owner, const StartRequest& request, const Provisions& provisions) {
  StringMap labels = request.labels;
  labels[instance_label] = request.id;
  // With an entrypoint of ours, the engine adds nothing of the image's. The host restarts, and checks health.
  const Strings entrypoint =
      provisions.local ? Strings{init_path, std::string(start_socket)} : Strings{request.argv.front()};
  Json config =
      Json::object({{"Image", provisions.image},
                    {"Entrypoint", to_json(entrypoint)},
                    {"Cmd", to_json(Strings(request.argv.begin() + (provisions.local ? 0 : 1), request.argv.end()))},
                    {"Env", to_json(request.env)},
                    {"User", request.user},
                    {"WorkingDir", request.working_dir.empty() ? "/" : request.working_dir},
                    {"Hostname", request.hostname},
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
  add_network(config, host, owner, request);
  config.put("HostConfig", std::move(host));
  return config;
}

StartReports StartReports::parse(std::string_view text, std::string_view boot) {
  StartReports reports{.kept = true};
  for (const std::string& line : split(text, '\n')) {
    const auto [kind, rest] = cut(line, ' ');
    reports.of_this_boot |= kind == "boot" && rest == boot;
    reports.executing |= kind == "executing";
    if (kind == "failed" && !reports.failure) reports.failure = parse_failure(rest.value_or(""));
  }
  return reports;
}

bool runs_our_init(const Json& inspected) { return inspected["Path"].string() == init_path; }

ListedInstance describe(const std::string& id, const Json& inspected, const StartReports& reports) {
  const Json& state = inspected["State"];
  const int code = static_cast<int>(state["ExitCode"].integer());
  const std::string& error = state["Error"].string();
  const bool held_back = runs_our_init(inspected) && reports.kept && !reports.executing;
  const bool rebooted = runs_our_init(inspected) && !reports.of_this_boot;
  const bool started = parse_time_ns(state["StartedAt"].string()).has_value();
  ListedInstance instance{.id = id, .state = Phase::exited};
  if (state["Running"].boolean()) {
    instance.state = held_back ? Phase::starting : Phase::running;
    instance.ports = ports_in(inspected["NetworkSettings"]["Ports"]);
    for (const Json& network : inspected["NetworkSettings"]["Networks"]) {
      if (instance.address.empty()) instance.address = network["IPAddress"].string();
    }
  } else if (reports.failure) {
    instance.exit = reports.failure;
  } else if (rebooted && (code == code_when_found_dead || !started)) {
    // A power cut can also undo the engine's record of a start.
    instance.exit = {.message = "the machine restarted before its exit was recorded"};
  } else if (!started && error.empty()) {
    instance.state = Phase::starting;
  } else if (!started) {
    instance.exit = {.started = false, .code = code, .message = printable(error)};
  } else if (held_back) {
    instance.exit = {
        .started = false, .code = exit_launch_failed, .message = "it was ended before its program started"};
  } else {
    instance.exit = {.code = code,
                     .out_of_memory = code != 0 && state["OOMKilled"].boolean(),
                     .time_ms = parse_time_ns(state["FinishedAt"].string()).value_or(0) / 1'000'000};
  }
  return instance;
}

}  // namespace berth::docker
