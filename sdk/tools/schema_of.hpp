// SPDX-License-Identifier: Apache-2.0
// The JSON Schema of a struct that lists its fields.
#pragma once

#include "support/json.hpp"

namespace berth {

inline Json of_type(const char* type) { return Json::object({{"type", type}}); }

template <class T>
Json schema_of();

template <class T>
Json schema_of_struct() {
  Json schema = of_type("object");
  Json& properties = schema.put("properties", Json::object());
  Strings required;
  const T blank{};
  wire::each_field(blank,
                   [&]<class Member>(wire::Presence presence, const char* name, const Member&, const char* meaning) {
                     Json& property = properties.put(name, schema_of<Member>());
                     if (*meaning != '\0') property.put("description", meaning);
                     if (presence == wire::Presence::required) required.emplace_back(name);
                   });
  if (!required.empty()) schema.put("required", to_json(required));
  return schema;
}

template <class T>
Json schema_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return of_type("boolean");
  } else if constexpr (std::is_integral_v<T>) {
    return of_type("integer");
  } else if constexpr (std::is_floating_point_v<T>) {
    return of_type("number");
  } else if constexpr (std::is_same_v<T, std::string>) {
    return of_type("string");
  } else if constexpr (std::is_same_v<T, RawJson>) {
    return of_type("object");
  } else if constexpr (std::is_same_v<T, SharedFd>) {
    return Json::object({{"type", "object"}, {"title", "descriptor"}, {"required", to_json(Strings{"$fd"})}});
  } else if constexpr (std::is_enum_v<T>) {
    const auto values = names(T{});
    return Json::object({{"enum", to_json(Strings(values.begin(), values.end()))}});
  } else if constexpr (wire::is_a<T, std::optional>) {
    return schema_of<typename T::value_type>();
  } else if constexpr (wire::is_a<T, std::vector>) {
    return Json::object({{"type", "array"}, {"items", schema_of<typename T::value_type>()}});
  } else if constexpr (wire::is_a<T, std::map>) {
    return Json::object({{"type", "object"}, {"additionalProperties", schema_of<typename T::mapped_type>()}});
  } else {
    return schema_of_struct<T>();
  }
}

}  // namespace berth
