// SPDX-License-Identifier: Apache-2.0
#include "core/config/daemon/schema_reader.hpp"

#include "core/base/json_schema.hpp"

namespace berth::config {
namespace {

Result<Json> convert(const Yaml& node, const Json& schema);

Result<Json> convert_map(const Yaml& node, const Json& schema) {
  const Json& properties = schema["properties"];
  const Json& others = schema["additionalProperties"];
  const bool open = others.is_null() ? properties.is_null() : others.boolean() || others.type() == BERTH_JSON_OBJECT;
  Json object = Json::object();
  BERTH_TRY(node.each_member([&](const Yaml& member) -> Result<> {
    const Json* rules = properties.find(member.key);
    if (rules == nullptr && !open) {
      Strings known;
      for (const Json& property : properties) known.push_back(property.key());
      return member.unknown_key(known);
    }
    object.put(member.key, BERTH_TRY(convert(member, rules != nullptr ? *rules : others)));
    return {};
  }));
  return object;
}

Result<Json> convert_list(const Yaml& node, const Json& schema) {
  Json array = Json::array();
  BERTH_TRY(node.each_item([&](const Yaml& item) -> Result<> {
    array.append(BERTH_TRY(convert(item, schema["items"])));
    return {};
  }));
  return array;
}

Result<Json> convert_unchecked(const Yaml& node, const Json& schema) {
  const std::string& type = schema["type"].string();
  if (type == "string") return BERTH_TRY(node.as_string());
  if (type == "boolean") return BERTH_TRY(node.as_boolean());
  if (type == "integer") return BERTH_TRY(node.as_integer(INT64_MIN, INT64_MAX));
  if (type == "object" || node.kind == Yaml::Kind::map) return convert_map(node, schema);
  if (type == "array" || node.kind == Yaml::Kind::list) return convert_list(node, schema);
  if (node.kind == Yaml::Kind::null) return Json();
  return node.plain ? Json::parse(node.text).value_or(node.text) : node.text;
}

// Checking at each level puts an error on the line of the value that causes it. A part that refers to the rest of its
// schema is left to the check of the whole.
Result<Json> convert(const Yaml& node, const Json& schema) {
  Json value = BERTH_TRY(convert_unchecked(node, schema));
  if (schema.type() == BERTH_JSON_OBJECT && schema.text().find("\"$ref\"") == std::string::npos)
    BERTH_TRY(node.here(check_schema(value, schema)));
  return value;
}

}  // namespace

Result<Json> read_with_schema(const Yaml& node, const Json& schema) {
  if (schema.is_null()) return convert_map(node, Json::object({{"additionalProperties", false}}));
  Json value = BERTH_TRY(convert_map(node, schema));
  BERTH_TRY(node.here(check_schema(value, schema)));
  return value;
}

}  // namespace berth::config
