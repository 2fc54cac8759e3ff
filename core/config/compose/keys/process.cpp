// SPDX-License-Identifier: Apache-2.0
// The keys that say what a service runs, and with which rights.
#include "core/config/compose/keys/keys.hpp"
#include "core/model/syntax/log_tag.hpp"
#include "core/model/syntax/units.hpp"
#include "support/text.hpp"

namespace berth::config::compose {
namespace {

Result<> read_environment(ServiceReader& reader, const Yaml& node) {
  for (const Yaml& entry : node.children)
    if (entry.kind == Yaml::Kind::null) reader.spec.unset_env.push_back(entry.key);
  std::ranges::sort(reader.spec.unset_env);
  return into(reader.spec.env, string_map)(node);
}

Result<> read_init(ServiceReader& reader, const Yaml& node) {
  (node.text == "true" ? reader.spec.init : reader.spec.no_init) = true;
  return {};
}

Result<> read_healthcheck(ServiceReader& reader, const Yaml& node) {
  HealthCheck& check = reader.spec.healthcheck.emplace();
  reader.read(node, {{"test", into(check.test, &Yaml::as_strings)},
                     {"interval", into(check.interval_ms, milliseconds)},
                     {"timeout", into(check.timeout_ms, milliseconds)},
                     {"start_period", into(check.start_period_ms, milliseconds)},
                     {"start_interval", into(check.start_interval_ms, milliseconds)},
                     {"retries", into(check.retries, count)},
                     {"disable", ignore}});
  if (node.text_of("disable") == "true") check.test = {"NONE"};
  return {};
}

Result<> read_logging(ServiceReader& reader, const Yaml& node) {
  if (node.text_of("driver") == "none") {
    reader.spec.no_log = true;
    return {};
  }
  if (node.text_of("driver") == "journald") {
    std::string& tag = reader.spec.journal_tag.emplace();
    const auto read_option = [&](const Yaml& option) -> Result<> {
      if (option.key == "mode" || option.key == "max-buffer-size") return {};
      if (option.key != "tag") return reader.refuse(option, "the driver journald takes only the option tag");
      BERTH_TRY(option.here(expand_log_tag(tag = option.text, {})));
      return {};
    };
    reader.read(node, {{"driver", ignore}, {"options", reader.each(read_option)}});
    return {};
  }
  auto driver = reader.one_of("json-file local journald none")(node["driver"]);
  // Another driver's options would each be refused too.
  if (node.find("driver") != nullptr && !driver) return driver;
  LogLimit& log = reader.spec.log_limit.emplace();
  const auto size = [](const Yaml& value) { return value.here(parse_bytes(value.text)); };
  // As in Docker, a size with no count of files keeps one.
  if (node["options"].find("max-size") != nullptr) log.files = 1;
  Readers options{{"max-size", into(log.file_bytes, size)},
                  {"max-file", into(log.files, count)},
                  {"mode", reader.one_of("blocking non-blocking")}};
  // These shape Docker's own files, and not what `logs` prints.
  options.merge(ignoring("tag labels labels-regex env env-regex compress max-buffer-size"));
  reader.read(node, {{"driver", ignore}, {"options", reader.nested(options)}});
  return {};
}

Yaml::Visit hooks_into(ServiceReader& reader, std::vector<Hook>& hooks) {
  return reader.each([&reader, &hooks](const Yaml& node) -> Result<> {
    Hook& hook = hooks.emplace_back();
    const auto variable = [&](const Yaml& entry) -> Result<> {
      if (entry.kind == Yaml::Kind::null) return reader.refuse(entry, "a hook's variable needs a value");
      hook.env[entry.key] = entry.text;
      return {};
    };
    reader.read(node, {{"command", into(hook.command, &Yaml::as_strings)},
                       {"user", into(hook.user, &Yaml::as_string)},
                       {"working_dir", into(hook.working_dir, &Yaml::as_string)},
                       {"environment", reader.each(variable)}});
    return {};
  });
}

Result<> read_ulimit(ServiceReader& reader, const Yaml& node) {
  reader.spec.ulimits[node.key] = BERTH_TRY(ulimit_of(node));
  return {};
}

Result<> read_security_option(ServiceReader& reader, const Yaml& node) {
  const auto set = set_security_option(reader.spec, node.text);
  return set ? set : reader.refuse(node, "security_opt ", set.error().message);
}

/// For pid and ipc. Every container's namespaces can be shared within its project, so `own` changes nothing.
Yaml::Visit namespace_into(ServiceReader& reader, bool& host, std::string& service, const char* own) {
  return [&reader, &host, &service, own](const Yaml& node) -> Result<> {
    const auto [kind, name] = cut(node.text, ':');
    host = node.text == "host";
    if (name && (kind == "service" || kind == "container")) {
      service = BERTH_TRY(reader.other_service(node, kind, *name));
    } else if (!host && !node.text.empty() && !contains(words(own), node.text)) {
      return reader.refuse(node, quote(node.text), " is not supported; use host, service:NAME or ",
                           join(words(own), " or "));
    }
    return {};
  };
}

Result<> read_uts(ServiceReader& reader, const Yaml& node) {
  reader.spec.uts_host = node.text == "host";
  return reader.one_of("host")(node);
}

}  // namespace

Readers process_readers(ServiceReader& reader) {
  ServiceSpec& spec = reader.spec;
  const auto terminal = [](const Yaml& node) -> Result<std::optional<TerminalSize>> {
    return node.text == "true" ? std::optional(TerminalSize{24, 80}) : std::nullopt;
  };
  // Docker's engine takes an empty command for none, and runs the image's.
  const auto command = [](const Yaml& node) -> Result<std::optional<Strings>> {
    Strings words = BERTH_TRY(node.as_strings());
    return words.empty() ? std::nullopt : std::optional(std::move(words));
  };
  return {{"command", into(spec.command, command)},
          {"entrypoint", into(spec.entrypoint, &Yaml::as_strings)},
          {"environment", reader.by(read_environment)},
          {"user", into(spec.user, &Yaml::as_string)},
          {"group_add", into(spec.group_add, &Yaml::as_strings)},
          {"working_dir", into(spec.working_dir, &Yaml::as_string)},
          {"hostname", into(spec.hostname, &Yaml::as_string)},
          {"domainname", into(spec.domain_name, &Yaml::as_string)},
          {"stdin_open", into(spec.open_stdin, is_true)},
          {"tty", into(spec.tty, terminal)},
          {"init", reader.by(read_init)},
          {"stop_signal", into(spec.stop_signal, &Yaml::as_string)},
          {"stop_grace_period", into(spec.stop_grace_ms, milliseconds)},
          {"healthcheck", reader.by(read_healthcheck)},
          {"logging", reader.by(read_logging)},
          {"post_start", hooks_into(reader, spec.post_start)},
          {"pre_stop", hooks_into(reader, spec.pre_stop)},
          {"ulimits", reader.each(reader.by(read_ulimit))},
          {"security_opt", reader.each(reader.by(read_security_option))},
          {"sysctls", into(spec.sysctls, string_map)},
          {"cap_add", into(spec.cap_add, &Yaml::as_strings)},
          {"cap_drop", into(spec.cap_drop, &Yaml::as_strings)},
          {"privileged", into(spec.privileged, is_true)},
          {"pid", namespace_into(reader, spec.pid_host, spec.pid_service, "private")},
          {"ipc", namespace_into(reader, spec.ipc_host, spec.ipc_service, "private shareable")},
          {"uts", reader.by(read_uts)},
          {"userns_mode", reader.one_of("host")},
          {"isolation", reader.one_of("default")}};
}

}  // namespace berth::config::compose
