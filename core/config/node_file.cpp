#include "core/config/node_file.hpp"

#include "core/config/schema_reader.hpp"
#include "core/model/identity.hpp"
#include "core/model/image_name.hpp"
#include "core/model/units.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"
#include "support/url.hpp"

namespace berth {
namespace {

Result<Subnet> read_subnet(const Yaml& node) {
  const Subnet subnet = BERTH_TRY(node.here(Subnet::parse(BERTH_TRY(node.as_string()))));
  if (subnet.prefix < 8 || subnet.prefix > 30) return node.error("the prefix must be between /8 and /30");
  const uint32_t first = subnet.base.value >> 24;
  if (first == 0 || first == 127 || first >= 224) return node.error(subnet.text(), " is not for ordinary hosts");
  return subnet;
}

Result<BackendConfig> read_backend(const Yaml& node) {
  BackendConfig backend{.place = node.key_place.text()};
  Yaml settings = node;
  if (const Yaml* hosting = node.find("hosting")) backend.hosting = BERTH_TRY(hosting->as_enum<Hosting>());
  std::erase_if(settings.children, [](const Yaml& member) { return member.key == "hosting"; });
  backend.settings = [settings](const RawJson& schema_text) -> Result<RawJson> {
    Json schema = schema_text.empty() ? Json() : BERTH_TRY(Json::parse(schema_text.text));
    for (const Yaml& member : settings.children) {
      if (schema["properties"].find(member.key) == nullptr && nearest(member.key, {"hosting"})) {
        return member.unknown_key({"hosting"});
      }
    }
    return RawJson{BERTH_TRY(read_with_schema(settings, schema)).text()};
  };
  return backend;
}

Result<Strings> read_mirrors(const Yaml& node) {
  BERTH_TRY(node.each_item([](const Yaml& item) -> Result<> {
    BERTH_TRY(item.here(Url::parse(BERTH_TRY(item.as_string()))));
    return {};
  }));
  return node.as_strings();
}

Result<std::string> read_feature(const Yaml& node) {
  std::string name = BERTH_TRY(node.as_string());
  if (contains(known_features(), name)) return name;
  return node.error("there is no feature ", quote(name), suggestion(name, known_features()));
}

using Visitors = std::vector<std::pair<std::string, Yaml::Visit>>;

Visitors limit_readers(ScopeLimits& limits) {
  constexpr int64_t most = 1'000'000'000;
  Visitors readers{
      {"concurrency", into(limits.concurrency, [](const Yaml& node) { return node.as_integer(1, most); })}};
  for (const Period period : periods) {
    readers.emplace_back(cat(name_of(period), "_budget"), [&limits, period](const Yaml& node) {
      return into(limits.budgets[period], [](const Yaml& value) { return value.as_integer(0, most); })(node);
    });
  }
  return readers;
}

Result<> read_untrusted(const Yaml& node, UntrustedLimits& limits) {
  const auto by = [](Result<int64_t> (*parse)(std::string_view)) {
    return [parse](const Yaml& value) -> Result<int64_t> {
      const int64_t amount = BERTH_TRY(value.here(parse(BERTH_TRY(value.as_string()))));
      return amount > 0 ? Result<int64_t>(amount) : value.error("it must be above zero");
    };
  };
  return node.read_members({{"memory", into(limits.memory_bytes, by(parse_bytes))},
                            {"cpus", into(limits.cpu_millis, by(parse_cpu_millis))},
                            {"disk", into(limits.disk_bytes, by(parse_bytes))},
                            {"log_size", into(limits.log_bytes, by(parse_bytes))},
                            {"timeout", into(limits.timeout_ms, by(parse_duration_ms))}});
}

Result<> read_jobs(const Yaml& node, JobsConfig& jobs) {
  const auto read_scope = [&jobs](const Yaml& scope) -> Result<> {
    if (!is_plain_name(scope.key)) return scope.error(quote(scope.key), " is not a name for a scope");
    return scope.read_members(limit_readers(jobs.scopes[scope.key]));
  };
  Visitors readers = limit_readers(jobs.scopes[whole_node]);
  readers.emplace_back("history", into(jobs.history, [](const Yaml& value) { return value.as_integer(1, 1'000'000); }));
  readers.emplace_back("scopes", [&](const Yaml& scopes) { return scopes.each_member(read_scope); });
  readers.emplace_back("untrusted", [&](const Yaml& limits) { return read_untrusted(limits, jobs.untrusted); });
  return node.read_members(readers);
}

class NodeFile {
 public:
  explicit NodeFile(std::string folder) : folder_(std::move(folder)) {}

  Result<NodeConfig> read(const Yaml& document) {
    BERTH_TRY(document.read_members({
        {"data_dir", path_into(config_.data_dir)},
        {"log_level", into(config_.log_level, &Yaml::as_enum<LogLevel>)},
        {"api", section({{"socket", path_into(config_.socket)},
                         {"listen", endpoint_into(config_.listen, 0)},
                         {"tls", section({{"cert", path_into(config_.tls_certificate)},
                                          {"key", path_into(config_.tls_key)}})}})},
        {"compute", [this](const Yaml& node) { return read_compute(node, config_.compute.emplace()); }},
        {"images", section({{"registries", [this](const Yaml& node) { return read_registries(node); }}})},
        {"jobs", [this](const Yaml& node) { return read_jobs(node, config_.jobs); }},
    }));
    const bool has_tls = !config_.tls_certificate.empty() && !config_.tls_key.empty();
    if (config_.listen ? !has_tls : document["api"].find("tls") != nullptr) {
      return document["api"].error("listen, tls.cert and tls.key go together");
    }
    return config_;
  }

 private:
  static Yaml::Visit section(Visitors visitors) {
    return [visitors = std::move(visitors)](const Yaml& node) { return node.read_members(visitors); };
  }

  static Yaml::Visit endpoint_into(std::optional<Endpoint>& target, uint16_t default_port) {
    return into(target, [default_port](const Yaml& node) -> Result<Endpoint> {
      return node.here(Endpoint::parse(BERTH_TRY(node.as_string()), default_port));
    });
  }

  Yaml::Visit path_into(std::string& target) const {
    return into(target, [this](const Yaml& node) -> Result<std::string> {
      const std::string path = BERTH_TRY(node.as_string());
      if (path.empty() || contains(path, '\0')) return node.error("expected a path");
      return cat('/', clean_path(path.starts_with('/') ? path : cat(folder_, '/', path)));
    });
  }

  Result<> read_compute(const Yaml& node, ComputeConfig& compute) const {
    const auto add_folder = [&](const Yaml& item) { return path_into(compute.plugin_dirs.emplace_back())(item); };
    const auto add_backend = [&](const Yaml& item) { return into(compute.backends[item.key], read_backend)(item); };
    return node.read_members({
        {"plugin_dirs", [&](const Yaml& list) { return list.each_item(add_folder); }},
        {"allow", into(compute.allow, &Yaml::as_strings)},
        {"default_backend", into(compute.default_backend, &Yaml::as_string)},
        {"require",
         [&](const Yaml& list) {
           return list.each_item(
               [&](const Yaml& item) { return into(compute.require.emplace_back(), read_feature)(item); });
         }},
        {"subnet", into(compute.subnet, read_subnet)},
        {"dns", into(compute.dns, &Yaml::as_boolean)},
        {"dns_upstream", endpoint_into(compute.dns_upstream, 53)},
        {"allow_compute_exec", into(compute.allow_exec, &Yaml::as_boolean)},
        {"backends", [&](const Yaml& map) { return map.each_member(add_backend); }},
    });
  }

  Result<> read_registries(const Yaml& node) {
    return node.each_member([this](const Yaml& entry) {
      RegistryConfig& registry = config_.registries[registry_key(entry.key)];
      return entry.read_members({
          {"mirrors", into(registry.mirrors, read_mirrors)},
          {"ca", path_into(registry.ca_file)},
          {"insecure", into(registry.insecure, &Yaml::as_boolean)},
      });
    });
  }

  std::string folder_;
  NodeConfig config_;
};

}  // namespace

Result<NodeConfig> read_node_config(const Yaml& document, const std::string& folder) {
  return NodeFile(folder).read(document);
}

Result<NodeConfig> load_node_config(const std::string& path) {
  const Yaml document = BERTH_TRY(Yaml::load(path));
  NodeConfig config = BERTH_TRY(read_node_config(document, BERTH_TRY(real_path(parent_of(path)))));
  for (const auto& [name, registry] : config.registries) {
    if (!registry.ca_file.empty()) BERTH_TRY(read_file(registry.ca_file).within(path, ": the ca of registry ", name));
  }
  return config;
}

}  // namespace berth
