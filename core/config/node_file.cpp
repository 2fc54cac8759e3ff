#include "core/config/node_file.hpp"

#include "core/config/schema_reader.hpp"
#include "core/model/image_name.hpp"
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

class NodeFile {
 public:
  explicit NodeFile(std::string folder) : folder_(std::move(folder)) {}

  Result<NodeConfig> read(const Yaml& document) {
    const auto history = [](const Yaml& node) { return node.as_integer(1, 1'000'000); };
    BERTH_TRY(document.read_members({
        {"data_dir", path_into(config_.data_dir)},
        {"log_level", into(config_.log_level, &Yaml::as_enum<LogLevel>)},
        {"api", section({{"socket", path_into(config_.socket)},
                         {"listen", endpoint_into(config_.listen, 0)},
                         {"tls", section({{"cert", path_into(config_.tls_certificate)},
                                          {"key", path_into(config_.tls_key)}})}})},
        {"compute", [this](const Yaml& node) { return read_compute(node, config_.compute.emplace()); }},
        {"images", section({{"registries", [this](const Yaml& node) { return read_registries(node); }}})},
        {"jobs", section({{"history", into(config_.job_history, history)}})},
    }));
    const bool has_tls = !config_.tls_certificate.empty() && !config_.tls_key.empty();
    if (config_.listen ? !has_tls : document["api"].find("tls") != nullptr) {
      return document["api"].error("listen, tls.cert and tls.key go together");
    }
    return config_;
  }

 private:
  static Yaml::Visit section(std::vector<std::pair<std::string, Yaml::Visit>> visitors) {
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
