// From a Compose service to berth's spec. A key with no reader here is refused, so none is ever ignored.
#include "core/config/compose.hpp"
#include "core/config/compose_extension.hpp"
#include "core/model/short_syntax.hpp"
#include "core/model/units.hpp"
#include "support/base64.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

using Readers = std::map<std::string, Yaml::Visit>;

/// Docker's own limit on a secret is about half of this.
constexpr size_t max_file_bytes = size_t{1} << 20;

Result<> ignore(const Yaml& /*node*/) { return {}; }

Result<int64_t> number(const Yaml& node) { return node.as_integer(-1, INT64_MAX); }
Result<int> count(const Yaml& node) { return static_cast<int>(BERTH_TRY(node.as_integer(0, INT32_MAX))); }
Result<int64_t> milliseconds(const Yaml& node) { return parse_duration_ms(node.text); }
Result<int64_t> millicores(const Yaml& node) { return parse_cpu_millis(node.text); }
Result<bool> is_true(const Yaml& node) { return node.text == "true"; }
Result<bool> is_false(const Yaml& node) { return node.text == "false"; }

Result<StringMap> string_map(const Yaml& node) {
  StringMap map;
  for (const Yaml& entry : node.children) {
    if (entry.kind != Yaml::Kind::null) map[entry.key] = entry.text;
  }
  return map;
}

class ServiceReader {
 public:
  ServiceReader(const ComposeProject& project, RunnableProject& out, const Yaml& service)
      : project_(project), out_(out), service_(service), spec_(out.spec.services[service.key]) {}

  Result<> read() {
    spec_.place = service_.key_place.text();
    out_.pull_policies[service_.key] = "missing";
    if (service_.find("image") == nullptr) {
      return refuse(service_["build"], "berth does not build images; build it, and name it as image");
    }
    Readers readers = process_readers();
    readers.merge(sandbox_readers());
    readers.merge(service_readers());
    BERTH_TRY(only(service_, readers));
    return validate(service_.key, spec_).within(spec_.place, ": service ", quote(service_.key));
  }

 private:
  template <class... Parts>
  [[nodiscard]] Error refuse(const Yaml& node, const Parts&... why) const {
    const Place& place = node.key_place.file ? node.key_place : node.place.file ? node.place : service_.key_place;
    return invalid(place.text(), ": service ", quote(service_.key), ": ", node.key, node.key.empty() ? "" : ": ",
                   why...);
  }

  Result<> only(const Yaml& map, const Readers& readers) const {
    for (const Yaml& entry : map.children) {
      const auto reader = readers.find(entry.key);
      if (reader != readers.end()) {
        BERTH_TRY(reader->second(entry));
      } else if (!entry.key.starts_with("x-") &&
                 (!entry.children.empty() || (!entry.text.empty() && entry.text != "false"))) {
        return refuse(entry, "berth does not support this");
      }
    }
    return {};
  }

  [[nodiscard]] Yaml::Visit nested(Readers readers) const {
    return [this, readers = std::move(readers)](const Yaml& node) { return only(node, readers); };
  }
  /// For a key that berth can honour only with one of these values.
  [[nodiscard]] Yaml::Visit one_of(const char* values, std::string* target = nullptr) const {
    return [this, values, target](const Yaml& node) -> Result<> {
      if (!contains(words(values), node.text))
        return refuse(node, quote(node.text), " is not supported; use ", join(words(values), " or "));
      if (target != nullptr) *target = node.text;
      return {};
    };
  }
  Yaml::Visit each(Result<> (ServiceReader::*read_one)(const Yaml&)) {
    return [this, read_one](const Yaml& node) -> Result<> {
      for (const Yaml& child : node.children) BERTH_TRY((this->*read_one)(child));
      return {};
    };
  }
  Yaml::Visit by(Result<> (ServiceReader::*read_all)(const Yaml&)) { return std::bind_front(read_all, this); }

  Readers process_readers() {
    const auto terminal = [](const Yaml& node) -> Result<std::optional<TerminalSize>> {
      return node.text == "true" ? std::optional(TerminalSize{24, 80}) : std::nullopt;
    };
    return {{"image", into(spec_.image, &Yaml::as_string)},
            {"command", into(spec_.command, &Yaml::as_strings)},
            {"entrypoint", into(spec_.entrypoint, &Yaml::as_strings)},
            {"environment", into(spec_.env, string_map)},
            {"user", into(spec_.user, &Yaml::as_string)},
            {"working_dir", into(spec_.working_dir, &Yaml::as_string)},
            {"hostname", into(spec_.hostname, &Yaml::as_string)},
            {"stdin_open", into(spec_.open_stdin, is_true)},
            {"tty", into(spec_.tty, terminal)},
            {"init", into(spec_.no_init, is_false)},
            {"stop_signal", into(spec_.stop_signal, &Yaml::as_string)},
            {"stop_grace_period", into(spec_.stop_grace_ms, milliseconds)},
            {"healthcheck", by(&ServiceReader::read_healthcheck)},
            {"logging", by(&ServiceReader::read_logging)},
            {"x-berth", [this](const Yaml& node) { return read_extension(node, spec_); }}};
  }

  Readers sandbox_readers() {
    return {{"volumes", each(&ServiceReader::read_mount)},
            {"tmpfs", each(&ServiceReader::read_tmpfs)},
            {"secrets", [this](const Yaml& node) { return read_files(node, "/run/secrets/"); }},
            {"configs", [this](const Yaml& node) { return read_files(node, "/"); }},
            {"devices", each(&ServiceReader::read_device)},
            {"ulimits", each(&ServiceReader::read_ulimit)},
            {"security_opt", each(&ServiceReader::read_security_option)},
            {"shm_size", into(spec_.shm_bytes, number)},
            {"read_only", into(spec_.read_only_root, is_true)},
            {"mem_limit", into(spec_.memory_bytes, number)},
            {"mem_reservation", into(spec_.reserved_memory_bytes, number)},
            {"cpus", into(spec_.cpu_millis, millicores)},
            {"pids_limit", into(spec_.pids_limit, number)},
            {"sysctls", into(spec_.sysctls, string_map)},
            {"cap_add", into(spec_.cap_add, &Yaml::as_strings)},
            {"cap_drop", into(spec_.cap_drop, &Yaml::as_strings)},
            {"privileged", into(spec_.privileged, is_true)}};
  }

  Readers service_readers() {
    return {{"build", ignore},  // With an image, as Compose does when it is not asked to build.
            {"develop", ignore},
            {"profiles", ignore},
            {"attach", ignore},
            {"pull_policy", one_of("missing always never", &out_.pull_policies[service_.key])},
            {"platform", into(spec_.platform, &Yaml::as_string)},
            {"container_name", into(spec_.container_name, &Yaml::as_string)},
            {"labels", into(spec_.labels, string_map)},
            {"expose", into(spec_.expose, &Yaml::as_strings)},
            {"dns", into(spec_.dns, &Yaml::as_strings)},
            {"scale", into(spec_.replicas, count)},
            {"ports", each(&ServiceReader::read_port)},
            {"networks", each(&ServiceReader::read_network)},
            {"links", each(&ServiceReader::read_link)},
            {"extra_hosts", each(&ServiceReader::read_host)},
            {"depends_on", each(&ServiceReader::read_dependency)},
            {"network_mode", by(&ServiceReader::read_network_mode)},
            {"restart", by(&ServiceReader::read_restart)},
            {"deploy", by(&ServiceReader::read_deploy)}};
  }

  Result<> read_healthcheck(const Yaml& node) {
    HealthCheck& check = spec_.healthcheck.emplace();
    BERTH_TRY(only(node, {{"test", into(check.test, &Yaml::as_strings)},
                          {"interval", into(check.interval_ms, milliseconds)},
                          {"timeout", into(check.timeout_ms, milliseconds)},
                          {"start_period", into(check.start_period_ms, milliseconds)},
                          {"start_interval", into(check.start_interval_ms, milliseconds)},
                          {"retries", into(check.retries, count)},
                          {"disable", ignore}}));
    if (node.text_of("disable") == "true") check.test = {"NONE"};
    return {};
  }

  Result<> read_logging(const Yaml& node) {
    LogLimit& limit = spec_.log_limit.emplace();
    const auto size = [](const Yaml& value) { return value.here(parse_bytes(value.text)); };
    // As in Docker, a size with no count of files keeps one.
    if (node["options"].find("max-size") != nullptr) limit.files = 1;
    return only(node, {{"driver", one_of("json-file local")},
                       {"options",
                        nested({{"max-size", into(limit.file_bytes, size)}, {"max-file", into(limit.files, count)}})}});
  }

  Result<> read_mount(const Yaml& node) {
    BERTH_TRY(only(node, {{"type", one_of("bind volume tmpfs")},
                          {"source", ignore},
                          {"target", ignore},
                          {"read_only", ignore},
                          {"consistency", ignore},  // It has no meaning on Linux.
                          {"bind", nested({{"create_host_path", ignore},
                                           {"propagation", one_of("rprivate private")},
                                           {"selinux", by(&ServiceReader::check_selinux)}})},
                          {"volume", nested({{"nocopy", ignore}})},
                          {"tmpfs", ignore}}));
    const std::string source = node.text_of("source");
    const std::string target = node.text_of("target");
    const bool read_only = node.text_of("read_only") == "true";
    if (node.text_of("type") == "bind") {
      const bool create = node.find("bind") != nullptr && node["bind"].find("create_host_path") == nullptr;
      (read_only ? spec_.read_only_binds : spec_.binds).push_back({source, target, create});
    } else if (node.text_of("type") == "volume") {
      const std::string name = source.empty() ? "" : BERTH_TRY(volume_name(project_.document["volumes"][source]));
      spec_.volumes.push_back({{}, name, target, read_only, node["volume"].text_of("nocopy") == "true"});
    } else {
      if (read_only) return refuse(node["read_only"], "a tmpfs cannot be read-only");
      Tmpfs& tmpfs = spec_.tmpfs.emplace_back(Tmpfs{target});
      BERTH_TRY(only(node["tmpfs"], {{"size", into(tmpfs.bytes, number)}, {"mode", into(tmpfs.mode, count)}}));
    }
    return {};
  }

  /// Relabelling does nothing where SELinux is off, and berth cannot do it where it is on.
  Result<> check_selinux(const Yaml& node) {  // NOLINT(readability-make-member-function-const)
    return exists("/sys/fs/selinux/enforce") ? refuse(node, "berth does not relabel files") : Result<>();
  }

  Result<std::string> volume_name(const Yaml& volume) {
    BERTH_TRY(only(volume, {{"name", ignore}, {"external", ignore}, {"labels", ignore}, {"driver", one_of("local")}}));
    const std::string written = volume.text_of("name");
    const std::string name = written == cat(project_.name, '_', volume.key) ? volume.key : written;
    if (volume.text_of("external") == "true") spec_.external_volumes.push_back(name);
    return name;
  }

  Result<> read_tmpfs(const Yaml& node) {
    return into(spec_.tmpfs.emplace_back(), [](const Yaml& it) { return it.here(parse_tmpfs(it.text)); })(node);
  }

  Result<std::string> content_of(const Yaml& source) const {
    BERTH_TRY(
        only(source,
             {{"name", ignore}, {"labels", ignore}, {"file", ignore}, {"environment", ignore}, {"content", ignore}}));
    if (const Yaml* file = source.find("file")) return file->here(read_file(file->text, max_file_bytes));
    if (const Yaml* content = source.find("content")) return content->text;
    const std::string variable = source.text_of("environment");
    if (project_.variables.contains(variable)) return project_.variables.at(variable);
    return refuse(source, variable.empty() ? "it needs a file, content or environment"
                                           : cat("the variable ", variable, " is not set"));
  }

  Result<> read_files(const Yaml& grants, const char* folder) {
    for (const Yaml& grant : grants.children) {
      const std::string source = grant.text_of("source");
      const std::string target = grant.find("target") != nullptr ? grant.text_of("target") : source;
      const std::string content = BERTH_TRY(content_of(project_.document[grants.key][source]));
      PlacedFile file{target.starts_with('/') ? target : folder + target, base64_encode(content)};
      file.mode = parse_integer<uint32_t>(grant.text_of("mode"), 8).value_or(file.mode);
      BERTH_TRY(only(grant, {{"source", ignore},
                             {"target", ignore},
                             {"mode", ignore},
                             {"uid", into(file.uid, count)},
                             {"gid", into(file.gid, count)}}));
      spec_.files.push_back(std::move(file));
    }
    return {};
  }

  Result<> read_device(const Yaml& node) {
    Device& device = spec_.devices.emplace_back(Device{node.text_of("source"), node.text_of("source")});
    return only(node, {{"source", ignore},
                       {"target", into(device.target, &Yaml::as_string)},
                       {"permissions", into(device.access, &Yaml::as_string)}});
  }

  Result<> read_ulimit(const Yaml& node) {
    const bool single = node.kind == Yaml::Kind::scalar;
    const int64_t soft = BERTH_TRY(number(single ? node : node["soft"]));
    const auto hard = BERTH_TRY(number(single ? node : node["hard"]));
    spec_.ulimits[node.key] = {soft, hard};
    return {};
  }

  Result<> read_security_option(const Yaml& node) {
    std::string option = node.text;
    std::replace(option.begin(), option.end(), '=', ':');
    spec_.no_seccomp = spec_.no_seccomp || option == "seccomp:unconfined";
    spec_.new_privileges = spec_.new_privileges || option == "no-new-privileges:false";
    // berth applies no AppArmor or SELinux label, so asking for none is honoured.
    const Strings known = words(
        "seccomp:unconfined no-new-privileges no-new-privileges:true no-new-privileges:false apparmor:unconfined "
        "label:disable");
    return contains(known, option) ? Result<>() : refuse(node, "security_opt ", quote(node.text), " is not supported");
  }

  Result<> read_port(const Yaml& node) {
    Port& port = spec_.ports.emplace_back();
    const std::string published = node.find("published") != nullptr ? node.text_of("published") : "0";
    const auto [first_text, last_text] = cut(published, '-');
    const auto first = parse_integer<uint16_t>(first_text);
    const auto last = parse_integer<uint16_t>(last_text.value_or("0"));
    if (!first || !last) return refuse(node, quote(published), " is not a port to publish on");
    port = {static_cast<uint16_t>(BERTH_TRY(node["target"].as_integer(1, UINT16_MAX))), *first, *last,
            node.text_of("host_ip")};
    port.protocol = BERTH_TRY(node["protocol"].as_enum<Protocol>());
    if (port.host_ip == "0.0.0.0") port.host_ip.clear();
    return contains(port.host_ip, ':') ? refuse(node, "ports are published on IPv4 only") : Result<>();
  }

  Result<> read_network(const Yaml& node) {
    const Yaml& network = project_.document["networks"][node.key];
    Membership membership;
    BERTH_TRY(only(node, {{"aliases", into(membership.aliases, &Yaml::as_strings)}}));
    BERTH_TRY(only(network, {{"name", ignore},
                             {"labels", ignore},
                             {"attachable", ignore},
                             {"enable_ipv4", one_of("true")},
                             {"driver", one_of("bridge")},
                             {"internal", into(membership.internal, is_true)},
                             {"external", into(membership.external, is_true)}}));
    spec_.networks[membership.external ? network.text_of("name") : node.key] = membership;
    return {};
  }

  Result<> read_network_mode(const Yaml& node) {
    spec_.network_host = node.text == "host";
    spec_.network_none = node.text == "none";
    return one_of("host none")(node);
  }

  Result<> read_link(const Yaml& node) {
    if (const auto [service, alias] = cut(node.text, ':'); alias) spec_.links[std::string(*alias)] = service;
    return {};
  }

  Result<> read_host(const Yaml& node) {
    const auto [host, address] = cut(node.text, '=');
    std::string& addresses = spec_.extra_hosts[std::string(host)];
    addresses.append(addresses.empty() ? "" : " ").append(address.value_or(""));
    return {};
  }

  Result<> read_dependency(const Yaml& node) {
    spec_.depends_on[node.key] = {BERTH_TRY(node["condition"].as_enum<Condition>()), node.text_of("restart") == "true",
                                  node.text_of("required") == "false"};
    return {};
  }

  Result<> read_restart(const Yaml& node) {
    if (service_["deploy"].find("restart_policy") != nullptr) return {};  // That one wins.
    const auto [when, attempts] = cut(node.text, ':');
    // A stop lasts across restarts of the node whatever the policy, so unless-stopped is the same as always.
    const auto policy = enum_from<RestartWhen>(when == "unless-stopped"          ? "always"
                                               : when == "false" || when.empty() ? "no"
                                                                                 : when);
    const auto limit = parse_integer<uint16_t>(attempts.value_or("0"));
    if (!policy || !limit || (attempts && *policy != RestartWhen::on_failure)) {
      return refuse(node, quote(node.text), " is not no, always, unless-stopped or on-failure[:N]");
    }
    spec_.restart = {*policy, *limit};
    return {};
  }

  Result<> read_constraint(const Yaml& node) {
    spec_.siting.require.push_back(BERTH_TRY(node.here(parse_constraint(node.text))));
    return {};
  }

  Result<> read_deploy(const Yaml& node) {
    std::string order;
    std::string condition = "any";
    const auto resources = nested({{"limits", nested({{"cpus", into(spec_.cpu_millis, millicores)},
                                                      {"memory", into(spec_.memory_bytes, number)},
                                                      {"pids", into(spec_.pids_limit, number)}})},
                                   {"reservations", nested({{"cpus", into(spec_.reserved_cpu_millis, millicores)},
                                                            {"memory", into(spec_.reserved_memory_bytes, number)}})}});
    BERTH_TRY(only(node, {{"replicas", into(spec_.replicas, count)},
                          {"mode", one_of("replicated")},
                          {"resources", resources},
                          {"placement", nested({{"constraints", each(&ServiceReader::read_constraint)},
                                                {"max_replicas_per_node", into(spec_.max_per_node, count)}})},
                          {"update_config", nested({{"parallelism", into(spec_.update_parallelism, count)},
                                                    {"order", one_of("start-first stop-first", &order)},
                                                    {"failure_action", one_of("pause")}})},
                          {"restart_policy", nested({{"condition", one_of("any on-failure none", &condition)},
                                                     {"delay", into(spec_.restart.delay_ms, milliseconds)},
                                                     {"max_attempts", into(spec_.restart.max_attempts, count)}})}}));
    spec_.stop_first = order == "stop-first";
    if (node.find("restart_policy") != nullptr) {
      spec_.restart.when = condition == "any"    ? RestartWhen::always
                           : condition == "none" ? RestartWhen::no
                                                 : RestartWhen::on_failure;
    }
    return {};
  }

  const ComposeProject& project_;
  RunnableProject& out_;
  const Yaml& service_;
  ServiceSpec& spec_;
};

}  // namespace

Result<RunnableProject> runnable(const ComposeProject& project) {
  RunnableProject out;
  out.spec.inactive = project.inactive;
  for (const Yaml& service : project.document["services"].children)
    BERTH_TRY(ServiceReader(project, out, service).read());
  return out;
}

}  // namespace berth
