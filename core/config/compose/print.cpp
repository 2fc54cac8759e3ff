// SPDX-License-Identifier: Apache-2.0
#include "core/config/compose/compose.hpp"
#include "core/config/compose/shapes.hpp"
#include "support/text.hpp"

namespace berth::config {
namespace {

/// Docker Compose leaves out what is false, zero or empty, but for these.
bool is_worth_printing(const Yaml& node, const Yaml& parent) {
  static const Strings kept = words(
      "attach bind command create_host_path entrypoint init max_attempts parallelism replicas required retries scale "
      "volume");
  static const Strings named_freely = words(
      "annotations args configs driver_opts environment labels networks options secrets services storage_opt sysctls "
      "ulimits volumes");
  if (contains(named_freely, parent.key) || contains(kept, node.key)) return true;
  if (node.kind != Yaml::Kind::scalar) return !node.children.empty();
  return node.plain ? node.text != "false" && node.text != "0" : !node.text.empty();
}

Json convert(const Yaml& node) {
  if (node.kind == Yaml::Kind::null) return {};
  if (node.kind == Yaml::Kind::scalar) {
    std::string escaped;  // So that the output reads back as the same file.
    for (const char character : node.text) escaped.append(character == '$' ? 2 : 1, character);
    return node.plain ? Json::parse(node.text).value_or(escaped) : escaped;
  }
  Json json = node.kind == Yaml::Kind::list ? Json::array() : Json::object();
  for (const Yaml& child : node.children) {
    if (node.kind == Yaml::Kind::list) json.append(convert(child));
    if (node.kind == Yaml::Kind::map && is_worth_printing(child, node)) json.put(child.key, convert(child));
  }
  return json;
}

void put_if_absent(const Json& object, const char* key, Json value) {
  if (object.find(key) == nullptr) const_cast<Json&>(object).put(key, std::move(value));
}

void write_yaml(const Json& json, const std::string& indent, std::string& out) {
  for (const Json& child : json) {
    const bool bare =
        consists_of(lower(child.key()), "abcdefghijklmnopqrstuvwxyz0123456789_.-") && lower(child.key()) != "null";
    out += cat(indent, json.type() == BERTH_JSON_ARRAY ? "-" : cat(bare ? child.key() : Json(child.key()).text(), ':'));
    out += child.size() == 0 ? cat(' ', child.text(), '\n') : "\n";
    write_yaml(child, indent + "  ", out);
  }
}

}  // namespace

Json compose_json(const ComposeProject& project) {
  Yaml document = project.document;
  for (Yaml& service : compose::submap(document, "services").children)
    if (Yaml* hosts = compose::member(service, "extra_hosts")) std::ranges::sort(hosts->children, {}, &Yaml::text);
  Json json = convert(document);
  put_if_absent(json, "services", Json::object());
  for (const Json& network : json["networks"]) put_if_absent(network, "ipam", Json::object());
  for (const Json& service : json["services"]) {
    for (const char* key : {"command", "entrypoint"}) put_if_absent(service, key, {});
    if (service.find("deploy") == nullptr) continue;
    for (const char* key : {"resources", "placement"}) put_if_absent(service["deploy"], key, Json::object());
  }
  return json;
}

std::string as_yaml(const Json& json) {
  std::string out;
  write_yaml(json, "", out);
  return out;
}

}  // namespace berth::config
