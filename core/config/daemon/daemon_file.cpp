// SPDX-License-Identifier: Apache-2.0
#include "core/config/daemon/daemon_file.hpp"

#include "core/config/daemon/schema_reader.hpp"
#include "core/model/settings/controller_config.hpp"
#include "core/model/syntax/image_name.hpp"
#include "core/model/syntax/names.hpp"
#include "core/model/syntax/units.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"
#include "support/url.hpp"

namespace berth::config {
namespace {

/// A daemon has no shell, and often no home, so what a shell would expand is refused rather than made as a folder.
Result<std::string> read_path(const Yaml& node, const std::string& folder) {
  const std::string path = BERTH_TRY(node.as_string());
  if (path.empty() || contains(path, '\0')) return node.error("expected a path");
  if (path.starts_with('~') || path.starts_with('$') || path.find("${") != std::string::npos ||
      path.find("/$") != std::string::npos) {
    return node.error(quote(path), ": ~ and variables are not expanded here; write the whole path");
  }
  if (const std::string_view first = cut(path, '/').first; first.ends_with(':') || contains(first, '\\'))
    return node.error(quote(path), " is not a path on this machine, like /var/lib/berth");
  return cat('/', clean_path(path.starts_with('/') ? path : cat(folder, '/', path)));
}

Result<Strings> read_mirrors(const Yaml& node) {
  return node.as_list_of([](const Yaml& item) -> Result<std::string> {
    BERTH_TRY(item.here(Url::parse(BERTH_TRY(item.as_string()))));
    return item.text;
  });
}

Visitors limit_readers(ScopeLimits& limits) {
  constexpr int64_t most = 1'000'000'000;
  Visitors readers{{"concurrency", integer_into(limits.concurrency, 1, most)}};
  for (const Period period : periods) {
    readers.emplace_back(cat(name_of(period), "_budget"), [&limits, period](const Yaml& node) {
      return integer_into(limits.budgets[period], 0, most)(node);
    });
  }
  return readers;
}

Yaml::Visit untrusted_into(UntrustedLimits& limits) {
  return section({{"memory", size_into(limits.memory_bytes)},
                  {"cpus", amount_into(limits.cpu_millis, parse_cpu_millis)},
                  {"disk", size_into(limits.disk_bytes)},
                  {"log_size", size_into(limits.log_bytes, 1024)},
                  {"timeout", amount_into(limits.timeout_ms, parse_duration_ms)}});
}

Result<> read_jobs(const Yaml& node, JobsConfig& jobs) {
  const auto read_scope = [&jobs](const Yaml& scope) -> Result<> {
    if (!is_plain_name(scope.key)) return scope.error(quote(scope.key), " is not a name for a scope");
    return scope.read_members(limit_readers(jobs.scopes[scope.key]));
  };
  Visitors readers = limit_readers(jobs.scopes[whole_node]);
  readers.emplace_back("history", integer_into(jobs.history, 1, 1'000'000));
  readers.emplace_back("history_size", size_into(jobs.history_bytes));
  readers.emplace_back("scopes", [&](const Yaml& scopes) { return scopes.each_member(read_scope); });
  readers.emplace_back("untrusted", untrusted_into(jobs.untrusted));
  return node.read_members(readers);
}

Result<> read_quotas(const Yaml& node, std::map<std::string, Quota>& quotas) {
  return node.each_member([&quotas](const Yaml& entry) -> Result<> {
    if (entry.key != "*" && !is_project_name(entry.key))
      return entry.error(quote(entry.key), " is not a project name or *");
    Quota& quota = quotas[entry.key];
    return entry.read_members({{"memory", size_into(quota.memory_bytes)},
                               {"cpus", amount_into(quota.cpu_millis, parse_cpu_millis)},
                               {"containers", integer_into(quota.containers, 0, 1'000'000)},
                               {"scopes", into(quota.scopes, read_one_or_more)}});
  });
}

Result<> read_registries(const Yaml& node, const std::string& folder, RegistryConfigs& registries) {
  return node.each_member([&](const Yaml& entry) -> Result<> {
    RegistryConfig& registry = registries[registry_key(entry.key)];
    BERTH_TRY(entry.read_members({{"mirrors", into(registry.mirrors, read_mirrors)},
                                  {"ca", path_into(registry.ca_file, folder)},
                                  {"cert", path_into(registry.certificate_file, folder)},
                                  {"key", path_into(registry.key_file, folder)},
                                  {"insecure", into(registry.insecure, &Yaml::as_boolean)}}));
    if (registry.certificate_file.empty() != registry.key_file.empty()) return entry.error("cert and key go together");
    return {};
  });
}

Result<> read_threshold(const Yaml& node, DiskConfig& disk) {
  const std::string text = BERTH_TRY(node.as_string());
  const int percent = text.ends_with('%') ? parse_integer<int>(trim(cut(text, '%').first)).value_or(-1) : -1;
  // A bare number is most likely a percentage that lacks its sign.
  const auto bytes = text != "0" && consists_of(text, "0123456789.") ? Error{} : parse_bytes(text);
  if (!bytes && (percent < 0 || percent > 100))
    return node.error(quote(text), " is neither a size, such as 10g, nor a whole percentage, such as 5%");
  disk.below_bytes = bytes ? *bytes : 0;
  disk.below_percent = std::max(percent, 0);
  return {};
}

Result<Strings> read_keys(const Yaml& node) {
  if (node.kind == Yaml::Kind::scalar) return Strings{BERTH_TRY(read_key(node))};
  return node.as_list_of(read_key);
}

/// An empty list would read as "any", which is the opposite of what it says.
Yaml::Visit terms_into(Strings& target, Result<Strings> (*read)(const Yaml&), Result<> (*check)(const std::string&)) {
  return [&target, read, check](const Yaml& node) -> Result<> {
    target = BERTH_TRY(read(node));
    for (const std::string& term : target) BERTH_TRY(node.here(check(term)));
    return target.empty() ? node.error("name at least one, or leave the key out to permit any") : Result<>();
  };
}

Result<> read_rule(const Yaml& node, TrustRule& rule) {
  const auto kind = [](const std::string& it) {
    return it == service_kind || it == job_kind ? Result<>() : invalid(quote(it), " is not service or job");
  };
  const auto project = [](const std::string& it) {
    return is_project_name(it) ? Result<>() : invalid(quote(it), " is not a project name");
  };
  return node.read_members(
      {{"kind", terms_into(rule.kinds, read_one_or_more, kind)},
       {"project", terms_into(rule.projects, read_one_or_more, project)},
       {"tier", into(rule.least_tier, &Yaml::as_enum<Tier>)},
       {"isolation", into(rule.least_isolation, &Yaml::as_enum<Isolation>)},
       {"signer", terms_into(rule.signers, read_keys, [](const std::string&) { return Result<>(); })}});
}

}  // namespace

Yaml::Visit section(Visitors visitors) {
  return [visitors = std::move(visitors)](const Yaml& node) { return node.read_members(visitors); };
}

Yaml::Visit items(Yaml::Visit visit) {
  return [visit = std::move(visit)](const Yaml& list) { return list.each_item(visit); };
}

Yaml::Visit path_into(std::string& target, const std::string& folder) {
  return into(target, [folder](const Yaml& node) { return read_path(node, folder); });
}

Yaml::Visit paths_into(Strings& target, const std::string& folder) {
  return items([&target, folder](const Yaml& item) { return path_into(target.emplace_back(), folder)(item); });
}

Yaml::Visit endpoint_into(std::optional<Endpoint>& target, uint16_t default_port) {
  return into(target, [default_port](const Yaml& node) -> Result<Endpoint> {
    return node.here(Endpoint::parse(BERTH_TRY(node.as_string()), default_port));
  });
}

Yaml::Visit amount_into(int64_t& target, Result<int64_t> (*parse)(std::string_view)) {
  return into(target, [parse](const Yaml& value) -> Result<int64_t> {
    const int64_t amount = BERTH_TRY(value.as(parse));
    return amount > 0 ? Result<int64_t>(amount) : value.error("the value must be above zero");
  });
}

Yaml::Visit size_into(int64_t& target, int64_t least_bare) {
  return [&target, least_bare](const Yaml& value) -> Result<> {
    BERTH_TRY(amount_into(target, parse_bytes)(value));
    if (target >= least_bare || !consists_of(trim(value.text), "0123456789.")) return {};
    return value.error(value.text, " with no unit is ", format_bytes(target), "; add one, as in ", value.text, "m or ",
                       value.text, 'g');
  };
}

Result<std::string> read_key(const Yaml& node) {
  std::string key = BERTH_TRY(node.as_string());
  BERTH_TRY(node.here(check_public_key(key)));
  return key;
}

Result<Subnet> read_subnet(const Yaml& node) { return node.as(parse_node_subnet); }

Result<Strings> read_one_or_more(const Yaml& node) {
  return node.kind == Yaml::Kind::scalar ? Strings{node.text} : node.as_strings();
}

Result<BackendConfig> read_backend(const Yaml& node) {
  BackendConfig backend{.place = node.key_place.text()};
  if (const Yaml* hosting = node.find("hosting")) backend.hosting = BERTH_TRY(hosting->as_enum<Hosting>());
  if (const Yaml* stall = node.find("stall_timeout"))
    backend.stall_timeout_ms = BERTH_TRY(stall->as(parse_duration_ms));
  backend.library = node["library"].text;
  backend.trace = node["trace"].as_boolean().value_or(false);
  backend.settings = [node](const RawJson& schema_text) -> Result<RawJson> {
    Json schema = schema_text.empty() ? Json() : BERTH_TRY(Json::parse(schema_text.text));
    Yaml settings = node;
    settings.children.clear();
    for (const Yaml& member : node.children) {
      if (member.key == "hosting" || member.key == "stall_timeout") continue;
      // A key that the backend's schema has is the backend's, whatever it means to the host.
      const bool is_declared = schema["properties"].find(member.key) != nullptr;
      if (!is_declared && nearest(member.key, {"hosting"})) return member.unknown_key({"hosting"});
      if (!is_declared && member.key == "library") {
        BERTH_TRY(member.as_string());
      } else if (!is_declared && member.key == "trace") {
        BERTH_TRY(member.as_boolean());
      } else {
        settings.children.push_back(member);
      }
    }
    return RawJson{BERTH_TRY(read_with_schema(settings, schema)).text()};
  };
  return backend;
}

Result<std::string> read_socket(Yaml node, const std::string& folder) {
  constexpr std::string_view scheme = "unix://";
  if (node.text.starts_with(scheme)) {
    node.text.erase(0, scheme.size());
  } else if (node.text.find("://") != std::string::npos) {
    return node.error("this is the path of a Unix socket; to serve on the network, set api.listen");
  }
  if (node.text.ends_with('/'))
    return node.error(quote(node.text), " is a folder; add the socket's name, such as berth.sock");
  return read_path(node, folder);
}

Result<> read_daemon_file(const Yaml& document, const std::string& folder, DaemonConfig& config, Visitors own,
                          Visitors own_cluster, Visitors own_api) {
  Visitors api{{"socket", into(config.socket, [&](const Yaml& node) { return read_socket(node, folder); })},
               {"listen", endpoint_into(config.listen, 0)},
               {"tls", section({{"cert", path_into(config.tls_certificate, folder)},
                                {"key", path_into(config.tls_key, folder)}})}};
  std::ranges::move(own_api, std::back_inserter(api));
  own_cluster.emplace_back("listen", endpoint_into(config.cluster.listen, default_cluster_port));
  own_cluster.emplace_back("controllers", into(config.cluster.controllers, read_keys));
  const auto add_rule = [&config](const Yaml& item) { return read_rule(item, config.trust.rules.emplace_back()); };
  const Visitors shared{
      {"data_dir", path_into(config.data_dir, folder)},
      {"store_key_file", path_into(config.store_key_file, folder)},
      {"log_level", into(config.log_level, &Yaml::as_enum<LogLevel>)},
      {"api", section(std::move(api))},
      {"images",
       section({{"registries", [&](const Yaml& node) { return read_registries(node, folder, config.registries); }},
                {"max_layer_size", size_into(config.max_layer_bytes)}})},
      {"disk", section({{"collect_below", [&](const Yaml& node) { return read_threshold(node, config.disk); }},
                        {"keep_for", amount_into(config.disk.keep_for_ms, parse_duration_ms)}})},
      {"jobs", [&](const Yaml& node) { return read_jobs(node, config.jobs); }},
      {"quotas", [&](const Yaml& node) { return read_quotas(node, config.quotas); }},
      {"trust", section({{"signers", into(config.trust.signers, read_keys)}, {"rules", items(add_rule)}})},
      {"cluster", section(std::move(own_cluster))}};
  own.insert(own.begin(), shared.begin(), shared.end());
  BERTH_TRY(document.read_members(own));
  const bool has_tls = !config.tls_certificate.empty() && !config.tls_key.empty();
  if (config.listen ? !has_tls : document["api"].find("tls") != nullptr)
    return document["api"].error("listen, tls.cert and tls.key go together");
  return {};
}

Result<> check_named_files(const DaemonConfig& config) {
  for (const auto& [name, registry] : config.registries) {
    for (const auto& [key, file] :
         StringMap{{"ca", registry.ca_file}, {"cert", registry.certificate_file}, {"key", registry.key_file}}) {
      if (!file.empty()) BERTH_TRY(read_file(file).within("the ", key, " of registry ", name));
    }
  }
  return {};
}

}  // namespace berth::config
