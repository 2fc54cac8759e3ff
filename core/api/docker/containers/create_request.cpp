// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/containers/create_request.hpp"

#include "core/api/docker/times.hpp"
#include "core/model/protocol/limits.hpp"
#include "core/model/syntax/short_syntax.hpp"
#include "core/model/syntax/units.hpp"
#include "support/text.hpp"

namespace berth::api::docker {
namespace {

constexpr int64_t seconds_in_a_year = int64_t{365} * 24 * 3600;

Result<> one_of(const Fields& fields, std::string_view name, std::string_view allowed) {
  const std::string value = fields.text(name);
  if (value.empty() || contains(words(allowed), value)) return {};
  return invalid(fields.path_of(name), ": ", quote(value), " is not supported; berth has ",
                 join(words(allowed), " and "));
}

Result<int64_t> health_period_ms(const Fields& check, std::string_view name) {
  const int64_t ns = check.number(name);
  if (ns != 0 && ns < ns_per_ms) return invalid(check.path_of(name), " cannot be less than 1ms");
  return ns / ns_per_ms;
}

Result<HealthCheck> read_health(const Fields& check) {
  HealthCheck health{check.list("Test")};
  health.interval_ms = BERTH_TRY(health_period_ms(check, "Interval"));
  health.timeout_ms = BERTH_TRY(health_period_ms(check, "Timeout"));
  health.start_period_ms = BERTH_TRY(health_period_ms(check, "StartPeriod"));
  health.start_interval_ms = BERTH_TRY(health_period_ms(check, "StartInterval"));
  health.retries = static_cast<int>(std::clamp<int64_t>(check.number("Retries"), -1, INT_MAX));
  return health;
}

Result<> read_command_and_env(const Fields& config, CreateRequest& request) {
  ServiceSpec& spec = request.spec;
  if (const Strings command = config.list("Cmd"); !command.empty()) spec.command = command;
  if (!config.raw("Entrypoint").is_null()) spec.entrypoint = config.list("Entrypoint");
  if (spec.entrypoint == Strings{""})
    std::tie(spec.entrypoint, spec.command) = std::tuple(Strings(), config.list("Cmd"));
  const Strings env = config.list("Env");
  if (env.size() > max_variables) return invalid("Env has over ", max_variables, " variables");
  for (const std::string& entry : env) {
    const auto [name, value] = cut(entry, '=');
    if (name.empty()) return invalid("invalid environment variable: one has no name");
    value ? (void)(spec.env[std::string(name)] = *value) : (void)spec.env.erase(std::string(name));
    if (!value) spec.unset_env.emplace_back(name);
  }
  request.config.put("Env", to_json(env));
  return {};
}

Result<> read_config(const Fields& config, CreateRequest& request) {
  ServiceSpec& spec = request.spec;
  spec.image = config.text("Image");
  spec.hostname = config.text("Hostname");
  spec.domain_name = config.text("Domainname");
  spec.user = config.text("User");
  spec.working_dir = config.text("WorkingDir");
  spec.open_stdin = config.flag("OpenStdin");
  request.standalone.stdin_once = config.flag("StdinOnce");
  spec.labels = config.map("Labels");
  spec.mac_address = config.text("MacAddress");
  spec.stop_signal = config.text("StopSignal");
  if (!config.raw("StopTimeout").is_null()) {
    const int64_t seconds = config.number("StopTimeout");
    spec.stop_grace_ms = (seconds < 0 ? seconds_in_a_year : std::min(seconds, seconds_in_a_year)) * 1000;
  }
  if (config.has("Healthcheck")) spec.healthcheck = BERTH_TRY(read_health(config.object("Healthcheck")));
  for (const auto& [port, nothing] : config.members("ExposedPorts"))
    spec.expose.push_back(contains(port, '/') ? lower(port) : port + "/tcp");
  for (const auto& [path, nothing] : config.members("Volumes")) request.covered_paths.push_back(path);
  for (const char* name : {"AttachStdin", "AttachStdout", "AttachStderr"}) request.config.put(name, config.flag(name));
  keep_settings(config, "StopTimeout Volumes", request.config);
  return read_command_and_env(config, request);
}

Result<ServicePort> read_binding(const std::string& key, const std::string& host_ip, const std::string& host_port) {
  const auto [number, protocol] = cut(key, '/');
  const auto target = parse_integer<uint16_t>(number);
  const auto published = parse_number_range(host_port.empty() ? "0" : host_port);
  if (!target || !published) return invalid("invalid port specification: ", quote(target ? host_port : key));
  ServicePort port{*target, static_cast<uint16_t>(published->first)};
  if (published->second != published->first) port.published_last = static_cast<uint16_t>(published->second);
  port.protocol =
      BERTH_TRY(enum_from<Protocol>(printable(lower(protocol.value_or("tcp")))).within("port ", printable(key)));
  if (!host_ip.empty()) port.host_ip = BERTH_TRY(Address::parse(host_ip).within("port ", printable(key))).text();
  return port;
}

Result<> read_ports(const Fields& host, CreateRequest& request) {
  ServiceSpec& spec = request.spec;
  const Fields all = host.object("PortBindings");
  if (all.json().size() > UINT16_MAX) return invalid("HostConfig.PortBindings has more ports than there are");
  Json& shown = request.host_config.put("PortBindings", Json::object());
  for (const Json& entry : all.json()) {
    const std::vector<Fields> bindings = all.objects_in(entry);
    Json& said = shown.put(entry.key(), Json::array());
    for (size_t index = 0; index < std::max<size_t>(bindings.size(), 1); ++index) {
      const std::string address = bindings.empty() ? "" : bindings[index].text("HostIp");
      const std::string port = bindings.empty() ? "" : bindings[index].text("HostPort");
      spec.ports.push_back(BERTH_TRY(read_binding(entry.key(), address, port)));
      spec.expose.push_back(cat(spec.ports.back().target, '/', name_of(spec.ports.back().protocol)));
      said.append(Json::object({{"HostIp", address}, {"HostPort", port}}));
    }
  }
  std::ranges::stable_sort(spec.ports, {},
                           [](const ServicePort& it) { return std::tie(it.protocol, it.host_ip, it.target); });
  spec.ports = as_ranges(spec.ports);
  request.publish_all = host.flag("PublishAllPorts");
  return {};
}

/// NAME[:ALIAS]. Inspect writes it as /NAME:/OWN/ALIAS.
StringMap read_links(const Strings& texts) {
  StringMap links;
  for (const std::string& text : texts) {
    const auto [name, alias] = cut(text, ':');
    const auto last_part = [](std::string_view path) { return std::string(path.substr(path.rfind('/') + 1)); };
    links[last_part(alias.value_or(name))] = last_part(name);
  }
  return links;
}

Result<> read_networks(const Fields& body, const Fields& host, CreateRequest& request) {
  ServiceSpec& spec = request.spec;
  const std::string mode = body.flag("NetworkDisabled") ? "none" : host.text("NetworkMode");
  request.host_config.put("NetworkMode", mode.empty() || mode == "default" ? "bridge" : mode);
  spec.network_host = mode == "host";
  spec.network_none = mode == "none";
  if (mode.starts_with("container:")) spec.network_service = *cut(mode, ':').second;
  if (mode == "container:") return invalid("HostConfig.NetworkMode names no container");
  const bool has_own = !spec.network_host && !spec.network_none && spec.network_service.empty();
  for (const auto& [name, settings] : body.object("NetworkingConfig").members("EndpointsConfig")) {
    if (!has_own && (name == mode || name == "default")) continue;
    request.endpoints[name == "default" ? "bridge" : name] = BERTH_TRY(read_endpoint(settings));
  }
  if (has_own && (request.endpoints.empty() || (!mode.empty() && mode != "default")))
    request.endpoints.try_emplace(request.host_config["NetworkMode"].string());
  spec.host_access = has_own;  // As on Docker. These clients have no way to ask for it.
  request.links = read_links(host.list("Links"));
  spec.dns = host.list("Dns");
  spec.dns_options = host.list("DnsOptions");
  spec.dns_search = host.list("DnsSearch");
  for (const std::string& entry : host.list("ExtraHosts")) add_extra_host(spec.extra_hosts, entry);
  BERTH_TRY(read_ports(host, request));
  if (!spec.network_host && !spec.network_none) return {};
  if (!spec.ports.empty() || request.publish_all)
    request.warnings.push_back(cat("Published ports are discarded when using ", mode, " network mode"));
  spec.ports.clear();
  request.publish_all = false;
  return {};
}

Result<> read_namespace(const Fields& host, std::string_view name, std::string_view own, bool& of_host,
                        std::string& of_container) {
  const std::string mode = host.text(name);
  const auto [kind, container] = cut(mode, ':');
  of_host = mode == "host";
  if (kind != "container" || container.value_or("").empty()) return one_of(host, name, own);
  of_container = *container;
  return {};
}

Result<> read_log_option(ServiceSpec& spec, const std::string& name, const std::string& value) {
  if (name == "tag" && spec.journal_tag) {
    spec.journal_tag = value;
  } else if (name == "max-size" && spec.log_limit) {
    spec.log_limit->file_bytes = BERTH_TRY(parse_bytes(value));
  } else if (name == "max-file" && spec.log_limit) {
    spec.log_limit->files = parse_integer<int>(value).value_or(0);
  } else if (!contains(words("mode max-buffer-size"), name) &&
             // All but the last shape only the details of a log, which follow from the settings as they were said.
             (spec.journal_tag || !contains(words("tag labels labels-regex env env-regex compress"), name))) {
    return invalid("it is not an option of this log driver");
  }
  return {};
}

Result<> read_log_config(const Fields& host, CreateRequest& request) {
  ServiceSpec& spec = request.spec;
  const Fields log = host.object("LogConfig");
  const std::string driver = log.has("Type") ? log.text("Type") : "json-file";
  const StringMap options = log.map("Config");
  request.host_config.put("LogConfig", Json::object({{"Type", driver}, {"Config", to_json(options)}}));
  if (!contains(words("json-file local journald none"), driver))
    return invalid("logger: no log driver named '", printable(driver), "' is registered");
  spec.no_log = driver == "none";
  if (driver == "journald") spec.journal_tag.emplace();
  if (spec.no_log || options.empty()) return {};
  // A size with no count of files keeps one.
  if (!spec.journal_tag) spec.log_limit = {.files = options.contains("max-size") ? 1 : LogLimit{}.files};
  for (const auto& [name, value] : options)
    BERTH_TRY(read_log_option(spec, name, value).within("log option ", quote(name)));
  return {};
}

Result<> read_confinement(const Fields& host, ServiceSpec& spec) {
  spec.privileged = host.flag("Privileged");
  spec.read_only_root = host.flag("ReadonlyRootfs");
  spec.cap_add = host.list("CapAdd");
  spec.cap_drop = host.list("CapDrop");
  spec.group_add = host.list("GroupAdd");
  spec.sysctls = host.map("Sysctls");
  spec.device_rules = host.list("DeviceCgroupRules");
  spec.shm_bytes = host.number("ShmSize");
  spec.oom_score_adj = static_cast<int>(std::clamp<int64_t>(host.number("OomScoreAdj"), INT_MIN, INT_MAX));
  spec.init = host.flag("Init");
  for (const std::string& option : host.list("SecurityOpt"))
    BERTH_TRY(set_security_option(spec, option).within(host.path_of("SecurityOpt")));
  for (const Fields& limit : host.objects("Ulimits"))
    spec.ulimits[limit.text("Name")] = {limit.number("Soft"), limit.number("Hard")};
  for (const Fields& device : host.objects("Devices")) {
    const std::string source = device.text("PathOnHost");
    spec.devices.push_back({source, device.has("PathInContainer") ? device.text("PathInContainer") : source,
                            device.has("CgroupPermissions") ? device.text("CgroupPermissions") : "rwm"});
  }
  for (const auto& [name, value] : host.map("StorageOpt")) {
    if (name != "size") return invalid("HostConfig.StorageOpt: ", quote(name), " is not supported; berth has size");
    spec.disk_bytes = BERTH_TRY(parse_bytes(value).within("HostConfig.StorageOpt"));
  }
  spec.uts_host = host.text("UTSMode") == "host";
  BERTH_TRY(read_namespace(host, "PidMode", "host private", spec.pid_host, spec.pid_service));
  BERTH_TRY(read_namespace(host, "IpcMode", "host private shareable", spec.ipc_host, spec.ipc_service));
  for (const auto& [name, allowed] :
       StringMap{{"UTSMode", "host"}, {"UsernsMode", "host"}, {"CgroupnsMode", "private"}, {"Isolation", "default"}})
    BERTH_TRY(one_of(host, name, allowed));
  return refuse_settings(host, "Cgroup CgroupParent DeviceRequests MaskedPaths ReadonlyPaths Annotations");
}

Result<> read_host_config(const Fields& body, CreateRequest& request) {
  const Fields host = body.object("HostConfig");
  ServiceSpec& spec = request.spec;
  if (body.flag("Tty")) spec.tty = terminal_size_in(host).value_or(TerminalSize{});
  BERTH_TRY(set_runtime(spec, host.text("Runtime")));
  if (host.has("Runtime")) keep_settings(host, "Runtime", request.host_config);
  BERTH_TRY(read_confinement(host, spec));
  BERTH_TRY(read_log_config(host, request));
  BERTH_TRY(read_networks(body, host, request));
  BERTH_TRY(read_mounts(host, request));
  BERTH_TRY(read_resources(host, spec, spec, request.host_config));
  request.standalone.auto_remove = host.flag("AutoRemove");
  if (request.standalone.auto_remove && spec.restart.when != RestartWhen::no)
    return invalid("HostConfig.AutoRemove cannot be combined with a restart policy");
  for (const char* name : {"Binds", "VolumesFrom", "Links", "SecurityOpt", "ExtraHosts"}) {
    if (host.has(name)) request.host_config.put(name, to_json(host.list(name)));
  }
  keep_settings(host, "Mounts Tmpfs PublishAllPorts PidMode IpcMode UsernsMode CgroupnsMode Isolation StorageOpt Init",
                request.host_config);
  return {};
}

}  // namespace

Result<> refuse_settings(const Fields& fields, std::string_view names) {
  for (const std::string& name : words(names)) {
    if (fields.has(name)) return invalid(fields.path_of(name), " is not supported by berth");
  }
  return {};
}

void keep_settings(const Fields& fields, std::string_view names, Json& shown) {
  for (const std::string& name : words(names)) {
    if (!fields.raw(name).is_null()) shown.put(name, fields.raw(name));
  }
}

std::optional<TerminalSize> terminal_size_in(const Fields& fields) {
  const Json& size = fields.raw("ConsoleSize");
  if (size.size() != 2) return std::nullopt;
  const auto side = [&size](size_t index) {
    return static_cast<uint16_t>(std::clamp<int64_t>(size.at(index).integer(), 0, UINT16_MAX));
  };
  return TerminalSize{side(0), side(1)};
}

Result<EndpointRequest> read_endpoint(const Fields& settings) {
  const Fields addresses = settings.object("IPAMConfig");
  BERTH_TRY(refuse_settings(addresses, "LinkLocalIPs"));
  EndpointRequest endpoint{{.aliases = settings.list("Aliases")},
                           read_links(settings.list("Links")),
                           settings.text("MacAddress"),
                           Json::object()};
  endpoint.membership.ipv4_address = addresses.text("IPv4Address");
  endpoint.membership.ipv6_address = addresses.text("IPv6Address");
  // Any others mean nothing to Docker's bridge driver either.
  for (const auto& [name, value] : settings.map("DriverOpts")) {
    if (name.starts_with("com.docker.network."))
      return invalid(settings.path_of("DriverOpts"), ": ", quote(name), " is not supported by berth");
  }
  if (settings.has("Links")) endpoint.shown.put("Links", to_json(settings.list("Links")));
  keep_settings(settings, "DriverOpts", endpoint.shown);
  return endpoint;
}

Result<CreateRequest> read_create_request(const Json& body) {
  const Fields fields(body);
  CreateRequest request;
  auto read = read_config(fields, request);
  if (read) read = read_host_config(fields, request);
  BERTH_TRY(fields.check());
  BERTH_TRY(read);
  if (request.spec.image.empty()) return invalid("no image was given: Image is missing");
  return request;
}

}  // namespace berth::api::docker
