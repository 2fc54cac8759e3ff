// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/fields.hpp"

#include <strings.h>

#include "support/text.hpp"

namespace berth::api::docker {
namespace {

const Json& null_json() {
  static const Json null;
  return null;
}

std::string_view describe_type(berth_json_type type) {
  switch (type) {
    case BERTH_JSON_BOOLEAN: return "true or false";
    case BERTH_JSON_INTEGER: return "a whole number";
    case BERTH_JSON_STRING: return "a string";
    case BERTH_JSON_ARRAY: return "a list";
    default: return "an object";
  }
}

bool is_zero(const Json& value) {
  for (const Json& member : value) {
    if (value.type() == BERTH_JSON_ARRAY || !is_zero(member)) return false;
  }
  return !value.boolean() && value.real() == 0 && value.string().empty();
}

}  // namespace

Fields::Fields(const Json& json) : Fields(json, {}, std::make_shared<Result<>>()) {}

Fields::Fields(const Json& json, std::string path, std::shared_ptr<Result<>> outcome)
    : json_(&json), path_(std::move(path)), outcome_(std::move(outcome)) {
  json_ = &expect(json, BERTH_JSON_OBJECT, path_.empty() ? "the request" : path_);
}

const Json& Fields::expect(const Json& value, berth_json_type type, const std::string& path) const {
  if (value.type() == type) return value;
  if (!value.is_null() && *outcome_) *outcome_ = invalid(path, " must be ", describe_type(type));
  return null_json();
}

std::string Fields::path_of(std::string_view name) const {
  return cat(path_, path_.empty() ? "" : ".", printable(name));
}

const Json& Fields::raw(std::string_view name) const {
  const Json* found = &null_json();
  for (const Json& member : *json_) {
    if (member.key().size() == name.size() && ::strncasecmp(member.key().c_str(), name.data(), name.size()) == 0)
      found = &member;
  }
  return *found;
}

bool Fields::has(std::string_view name) const { return !is_zero(raw(name)); }

std::string Fields::text(std::string_view name) const {
  return expect(raw(name), BERTH_JSON_STRING, path_of(name)).string();
}

bool Fields::flag(std::string_view name) const {
  return expect(raw(name), BERTH_JSON_BOOLEAN, path_of(name)).boolean();
}

int64_t Fields::number(std::string_view name) const {
  return expect(raw(name), BERTH_JSON_INTEGER, path_of(name)).integer();
}

Strings Fields::list(std::string_view name) const {
  const Json& value = raw(name);
  if (value.type() == BERTH_JSON_STRING) return {value.string()};
  Strings items;
  const std::string item_path = "each item of " + path_of(name);
  for (const Json& item : expect(value, BERTH_JSON_ARRAY, path_of(name)))
    items.push_back(expect(item, BERTH_JSON_STRING, item_path).string());
  return items;
}

StringMap Fields::map(std::string_view name) const {
  StringMap items;
  const Fields all = object(name);
  for (const Json& item : all.json())
    items[item.key()] = expect(item, BERTH_JSON_STRING, all.path_of(item.key())).string();
  return items;
}

Fields Fields::object(std::string_view name) const { return {raw(name), path_of(name), outcome_}; }

std::vector<Fields> Fields::objects(std::string_view name) const { return objects_in(raw(name)); }

std::vector<Fields> Fields::objects_in(const Json& member) const {
  const std::string path = path_of(member.key());
  std::vector<Fields> items;
  for (const Json& item : expect(member, BERTH_JSON_ARRAY, path))
    items.push_back({item, cat(path, '[', items.size(), ']'), outcome_});
  return items;
}

std::map<std::string, Fields> Fields::members(std::string_view name) const {
  std::map<std::string, Fields> items;
  const Fields all = object(name);
  for (const Json& item : all.json())
    items.insert_or_assign(item.key(), Fields(item, all.path_of(item.key()), outcome_));
  return items;
}

}  // namespace berth::api::docker
