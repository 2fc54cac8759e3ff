// SPDX-License-Identifier: Apache-2.0
#include "core/base/json_schema.hpp"

#include <rapidjson/document.h>
#include <rapidjson/schema.h>
#include <rapidjson/stringbuffer.h>

#include "support/text.hpp"

namespace berth {

Result<> check_schema(const Json& value, const Json& schema) {
  rapidjson::Document schema_document;
  rapidjson::Document document;
  schema_document.Parse(schema.text().c_str());
  document.Parse(value.text().c_str());
  const rapidjson::SchemaDocument compiled(schema_document);
  rapidjson::SchemaValidator validator(compiled);
  if (document.Accept(validator)) return {};

  rapidjson::StringBuffer place;
  validator.GetInvalidDocumentPointer().Stringify(place);
  const rapidjson::Pointer rule_place = validator.GetInvalidSchemaPointer();
  const Json* rules = &schema;
  for (size_t i = 0; i < rule_place.GetTokenCount(); ++i) {
    const auto& token = rule_place.GetTokens()[i];
    rules = rules->type() == BERTH_JSON_ARRAY ? &rules->at(token.index) : &(*rules)[token.name];
  }
  const std::string rule = validator.GetInvalidSchemaKeyword();
  const std::string subject = place.GetSize() > 1 ? cat('"', place.GetString() + 1, '"') : "the value";
  return invalid(subject, " breaks the rule ", rule, ": ", (*rules)[rule].text());
}

Result<> check_schema_types(const Json& schema) {
  if (schema.type() != BERTH_JSON_OBJECT) return invalid("a schema must be an object");
  const std::vector<std::string> types{"array", "boolean", "integer", "null", "number", "object", "string"};
  const Json& given = schema["type"];
  for (size_t i = 0; i < (given.type() == BERTH_JSON_ARRAY ? given.size() : size_t{!given.is_null()}); ++i) {
    const std::string& type = (given.type() == BERTH_JSON_ARRAY ? given.at(i) : given).string();
    if (!contains(types, type)) return invalid("there is no type ", quote(type), suggestion(type, types));
  }
  for (const char* keyword : {"properties", "patternProperties", "definitions", "allOf", "anyOf", "oneOf"}) {
    for (const Json& part : schema[keyword]) BERTH_TRY(check_schema_types(part).within(keyword));
  }
  for (const char* keyword : {"items", "additionalProperties"}) {
    if (schema[keyword].type() == BERTH_JSON_OBJECT) BERTH_TRY(check_schema_types(schema[keyword]).within(keyword));
  }
  return {};
}

}  // namespace berth
