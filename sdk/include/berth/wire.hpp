// SPDX-License-Identifier: Apache-2.0
// Turns structs into the host's JSON values and back.
//
// A struct takes part by listing its members:
//
//   void fields(auto& field) {
//     field.required("id", id, "What it means.");  // must be present
//     field.optional("user", user);                // left out when empty, false or zero
//     field.always("code", code);                  // always written, and may be absent when read
//   }
//
// An enum takes part through a function `names(Enum)` that lists its values' names in order.
#pragma once

#include <berth/fd.hpp>
#include <berth/result.hpp>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace berth {

/// A JSON value of any shape, as text.
struct RawJson {
  std::string text;
  [[nodiscard]] bool empty() const { return text.empty(); }
};

/// A request or reply with no fields.
struct Nothing {
  void fields(auto& /*field*/) {}
};

template <class Enum>
std::string_view name_of(Enum value) {
  return names(value).at(static_cast<size_t>(value));
}

template <class Enum>
Result<Enum> enum_from(std::string_view name) {
  const auto known = names(Enum{});
  std::string choices;
  for (size_t index = 0; index < known.size(); ++index) {
    if (name == known[index]) return static_cast<Enum>(index);
    choices += cat(index == 0 ? "" : ", ", known[index]);
  }
  return invalid('"', name, "\" is not one of ", choices);
}

namespace wire {

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <class... Arguments, template <class...> class Template>
inline constexpr bool is_a<Template<Arguments...>, Template> = true;

enum class Presence { required, optional, always };

/// Gives `fields()` its three verbs, and passes each member to `visit(presence, name, member, meaning)`.
template <class Visit>
struct Visitor {
  Visit visit;
  void required(const char* name, auto& member, const char* meaning = "") {
    visit(Presence::required, name, member, meaning);
  }
  void optional(const char* name, auto& member, const char* meaning = "") {
    visit(Presence::optional, name, member, meaning);
  }
  void always(const char* name, auto& member, const char* meaning = "") {
    visit(Presence::always, name, member, meaning);
  }
};

/// `visit` must not change the members of a const `value`.
template <class T, class Visit>
void each_field(T& value, Visit visit) {
  Visitor<Visit> visitor{std::move(visit)};
  const_cast<std::remove_const_t<T>&>(value).fields(visitor);
}

template <class T>
bool is_unset(const T& value) {
  if constexpr (requires { value.empty(); }) {
    return value.empty();
  } else if constexpr (std::is_enum_v<T>) {
    return value == T{};
  } else {
    return !value;
  }
}

template <class T>
Result<> write(const berth_json_api& json, berth_json* out, const T& value);

template <class T>
Result<> write_struct(const berth_json_api& json, berth_json* out, const T& value) {
  json.set_parsed(out, "{}");
  Result<> outcome;
  each_field(value, [&](Presence presence, const char* name, const auto& member, const char*) {
    if constexpr (
        requires { !member; } || requires { member.empty(); } ||
        std::is_enum_v<std::remove_cvref_t<decltype(member)>>) {
      if (presence == Presence::optional && is_unset(member)) return;
    }
    if (outcome) outcome = write(json, json.put(out, name), member);
  });
  return outcome;
}

/// Fails only when a descriptor cannot be duplicated, or a RawJson is not JSON.
template <class T>
Result<> write(const berth_json_api& json, berth_json* out, const T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    json.set_boolean(out, value);
  } else if constexpr (std::is_integral_v<T>) {
    json.set_integer(out, static_cast<int64_t>(value));
  } else if constexpr (std::is_floating_point_v<T>) {
    json.set_real(out, value);
  } else if constexpr (std::is_enum_v<T>) {
    json.set_bytes(out, name_of(value).data(), name_of(value).size());
  } else if constexpr (std::is_same_v<T, std::string>) {
    json.set_bytes(out, value.data(), value.size());
  } else if constexpr (std::is_same_v<T, RawJson>) {
    if (!value.empty() && json.set_parsed(out, value.text.c_str()) != BERTH_OK)
      return invalid("not JSON: ", value.text);
  } else if constexpr (std::is_same_v<T, SharedFd>) {
    if (value && json.set_descriptor(out, value.get()) != BERTH_OK) return cannot("duplicate a descriptor");
  } else if constexpr (is_a<T, std::optional>) {
    if (value) return write(json, out, *value);
  } else if constexpr (is_a<T, std::vector>) {
    json.set_parsed(out, "[]");
    for (const auto& item : value) BERTH_TRY(write(json, json.append(out), item));
  } else if constexpr (is_a<T, std::map>) {
    json.set_parsed(out, "{}");
    for (const auto& [key, item] : value) BERTH_TRY(write(json, json.put(out, key.c_str()), item));
  } else {
    return write_struct(json, out, value);
  }
  return {};
}

/// Whether a field that the struct lacks is an error. Peers of another version need `ignore`.
enum class Unknown { ignore, refuse };

class Reader {
 public:
  explicit Reader(const berth_json_api& json, Unknown unknown = Unknown::ignore) : json_(json), unknown_(unknown) {}

  template <class T>
  Result<> read(const berth_json* in, T& value) const {
    if constexpr (std::is_same_v<T, bool>) {
      BERTH_TRY(expect(in, BERTH_JSON_BOOLEAN, "true or false"));
      value = json_.boolean(in) != 0;
    } else if constexpr (std::is_integral_v<T>) {
      BERTH_TRY(expect(in, BERTH_JSON_INTEGER, "an integer"));
      if (!std::in_range<T>(json_.integer(in))) return invalid(json_.integer(in), " is out of range");
      value = static_cast<T>(json_.integer(in));
    } else if constexpr (std::is_floating_point_v<T>) {
      if (json_.type(in) != BERTH_JSON_INTEGER) BERTH_TRY(expect(in, BERTH_JSON_REAL, "a number"));
      value = json_.real(in);
    } else if constexpr (std::is_enum_v<T>) {
      BERTH_TRY(expect(in, BERTH_JSON_STRING, "a string"));
      value = BERTH_TRY(enum_from<T>(json_.string(in)));
    } else if constexpr (std::is_same_v<T, std::string>) {
      BERTH_TRY(expect(in, BERTH_JSON_STRING, "a string"));
      value.assign(json_.string(in), json_.count(in));
    } else if constexpr (std::is_same_v<T, RawJson>) {
      value.text.resize(json_.print(in, nullptr, 0));
      json_.print(in, value.text.data(), value.text.size() + 1);
    } else if constexpr (std::is_same_v<T, SharedFd>) {
      BERTH_TRY(expect(in, BERTH_JSON_DESCRIPTOR, "a descriptor"));
      value = BERTH_TRY(Fd::duplicate(json_.descriptor(in)));
    } else if constexpr (is_a<T, std::optional>) {
      if (json_.type(in) != BERTH_JSON_NULL) return read(in, value.emplace());
    } else if constexpr (is_a<T, std::vector>) {
      BERTH_TRY(expect(in, BERTH_JSON_ARRAY, "an array"));
      value.assign(json_.count(in), {});
      for (size_t i = 0; i < value.size(); ++i) BERTH_TRY(read(json_.at(in, i), value[i]).within("item ", i + 1));
    } else if constexpr (is_a<T, std::map>) {
      BERTH_TRY(expect(in, BERTH_JSON_OBJECT, "an object"));
      for (size_t i = 0; i < json_.count(in); ++i) {
        BERTH_TRY(read(json_.at(in, i), value[json_.key_at(in, i)]).within(json_.key_at(in, i)));
      }
    } else {
      return read_struct(in, value);
    }
    return {};
  }

 private:
  Result<> expect(const berth_json* in, berth_json_type type, const char* wanted) const {
    if (json_.type(in) != type) return invalid("expected ", wanted);
    return {};
  }

  template <class T>
  Result<> read_struct(const berth_json* in, T& value) const {
    BERTH_TRY(expect(in, BERTH_JSON_OBJECT, "an object"));
    Result<> outcome;
    std::vector<std::string_view> known;
    each_field(value, [&](Presence presence, const char* name, auto& member, const char*) {
      if (!outcome) return;
      if (unknown_ == Unknown::refuse) known.emplace_back(name);
      const berth_json* found = json_.get(in, name);
      if (json_.type(found) != BERTH_JSON_NULL) {
        outcome = read(found, member).within(name);
      } else if (presence == Presence::required) {
        outcome = invalid('"', name, "\" is missing");
      }
    });
    return outcome && unknown_ == Unknown::refuse ? only(in, known) : outcome;
  }

  Result<> only(const berth_json* in, const std::vector<std::string_view>& known) const {
    for (size_t i = 0; i < json_.count(in); ++i) {
      const std::string_view key = json_.key_at(in, i);
      if (std::find(known.begin(), known.end(), key) == known.end()) return invalid("unknown field \"", key, '"');
    }
    return {};
  }

  const berth_json_api& json_;
  Unknown unknown_;
};

template <class T>
Result<T> read(const berth_json_api& json, const berth_json* in, Unknown unknown = Unknown::ignore) {
  T value{};
  BERTH_TRY(Reader(json, unknown).read(in, value));
  return value;
}

}  // namespace wire
}  // namespace berth
