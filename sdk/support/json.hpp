// SPDX-License-Identifier: Apache-2.0
// A JSON document of the caller's own. A berth_json* from the host is not one: read that through the host's functions.
#pragma once

#include <berth/wire.hpp>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace berth {

/// Readers never fail: a value of another type reads as empty. Children keep their addresses as siblings are added.
class Json {
 public:
  class Iterator {
   public:
    explicit Iterator(const std::unique_ptr<Json>* at) : at_(at) {}
    const Json& operator*() const { return **at_; }
    void operator++() { ++at_; }
    bool operator==(const Iterator&) const = default;

   private:
    const std::unique_ptr<Json>* at_;
  };

  Json() = default;
  template <class Number>
  Json(Number number) requires std::is_arithmetic_v<Number> {
    if constexpr (std::is_floating_point_v<Number>) {
      type_ = BERTH_JSON_REAL;
      real_ = number;
    } else {
      type_ = std::is_same_v<Number, bool> ? BERTH_JSON_BOOLEAN : BERTH_JSON_INTEGER;
      integer_ = static_cast<int64_t>(number);
    }
  }
  Json(std::string text) : type_(BERTH_JSON_STRING), text_(std::move(text)) {}
  Json(std::string_view text) : Json(std::string(text)) {}
  Json(const char* text) : Json(std::string(text)) {}
  Json(SharedFd fd) : type_(BERTH_JSON_DESCRIPTOR), fd_(std::move(fd)) {}
  Json(const Json& other);
  Json(Json&& other) noexcept;
  ~Json();
  /// Keeps this value's key.
  Json& operator=(Json other) noexcept;

  static Json object(std::initializer_list<std::pair<std::string_view, Json>> members = {});
  static Json array();

  /// Two bytes of text can be a value, which takes some 150 in memory.
  static constexpr size_t usual_max_values = 2'000'000;
  /// With `descriptors`, it reads what text() wrote with them: `{"$fd": N}` stands for `descriptors[N]`.
  static Result<Json> parse(std::string_view text, const std::vector<SharedFd>* descriptors = nullptr,
                            size_t max_values = usual_max_values);
  /// With `descriptors`, it appends those that the text refers to. So that no data can pass for one of them, the keys
  /// `$fd`, `$$fd` and so on then get one more `$`.
  [[nodiscard]] std::string text(std::vector<int>* descriptors = nullptr) const;
  [[nodiscard]] std::string indented() const;

  [[nodiscard]] berth_json_type type() const { return type_; }
  [[nodiscard]] bool is_null() const { return type_ == BERTH_JSON_NULL; }
  [[nodiscard]] bool boolean() const { return type_ == BERTH_JSON_BOOLEAN && integer_ != 0; }
  [[nodiscard]] int64_t integer() const { return type_ == BERTH_JSON_INTEGER ? integer_ : 0; }
  [[nodiscard]] double real() const { return type_ == BERTH_JSON_REAL ? real_ : static_cast<double>(integer()); }
  [[nodiscard]] const std::string& string() const { return text_; }
  [[nodiscard]] const SharedFd& descriptor() const { return fd_; }
  /// Its name in the object that holds it.
  [[nodiscard]] const std::string& key() const { return key_; }

  [[nodiscard]] size_t size() const { return children_.size(); }
  [[nodiscard]] Iterator begin() const { return Iterator(children_.data()); }
  [[nodiscard]] Iterator end() const { return Iterator(children_.data() + children_.size()); }
  [[nodiscard]] const Json& at(size_t index) const;
  [[nodiscard]] const Json* find(std::string_view key) const;
  const Json& operator[](std::string_view key) const;

  /// Sets or replaces a member, making this an object.
  Json& put(std::string_view key, Json value);
  /// Adds an item, making this an array.
  Json& append(Json value);
  /// Moves a member out, and leaves null in its place.
  Json take(std::string_view key);

 private:
  friend class JsonBuilder;
  Json& add(std::string_view key, Json&& value);

  berth_json_type type_ = BERTH_JSON_NULL;
  bool ascending_ = true;  ///< So that writing a large map need not search it for each key.
  int64_t integer_ = 0;
  double real_ = 0;
  std::string key_;
  std::string text_;
  SharedFd fd_;
  std::vector<std::unique_ptr<Json>> children_;
};

/// Only for the templates below. These handles are good with this table and no other.
namespace detail {
const berth_json_api& json_api();
const berth_json* lend(const Json& json);
berth_json* lend(Json& json);
}  // namespace detail

/// For a struct that may hold descriptors, whose duplication can fail.
template <class T>
Result<Json> to_message(const T& value) {
  Json json;
  BERTH_TRY(wire::write(detail::json_api(), detail::lend(json), value));
  return json;
}

/// For a struct that holds no descriptor.
template <class T>
Json to_json(const T& value) {
  return to_message(value).take();
}

template <class T>
Result<T> from_json(const Json& json, wire::Unknown unknown = wire::Unknown::ignore) {
  return wire::read<T>(detail::json_api(), detail::lend(json), unknown);
}

template <class T>
Result<T> parse_as(std::string_view text, wire::Unknown unknown = wire::Unknown::ignore) {
  return from_json<T>(BERTH_TRY(Json::parse(text)), unknown);
}

}  // namespace berth
