#include "core/base/json_schema.hpp"

#include <rapidjson/document.h>
#include <rapidjson/schema.h>
#include <rapidjson/stringbuffer.h>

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

}  // namespace berth
