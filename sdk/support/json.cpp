// SPDX-License-Identifier: Apache-2.0
#include "support/json.hpp"

namespace berth {
namespace {

const Json& null_value() {
  static const Json null;
  return null;
}

}  // namespace

Json::Json(const Json& other)
    : type_(other.type_), integer_(other.integer_), real_(other.real_), text_(other.text_), fd_(other.fd_) {
  children_.reserve(other.size());
  for (const Json& child : other) add(child.key_, Json(child));
}

Json::~Json() = default;

Json::Json(Json&& other) noexcept
    : type_(std::exchange(other.type_, BERTH_JSON_NULL)),
      ascending_(std::exchange(other.ascending_, true)),
      integer_(other.integer_),
      real_(other.real_),
      text_(std::move(other.text_)),
      fd_(std::move(other.fd_)),
      children_(std::move(other.children_)) {}

Json& Json::operator=(Json other) noexcept {
  type_ = other.type_;
  ascending_ = other.ascending_;
  integer_ = other.integer_;
  real_ = other.real_;
  text_ = std::move(other.text_);
  fd_ = std::move(other.fd_);
  children_ = std::move(other.children_);
  return *this;
}

Json Json::object(std::initializer_list<std::pair<std::string_view, Json>> members) {
  Json json;
  json.type_ = BERTH_JSON_OBJECT;
  for (const auto& [key, value] : members) json.add(key, Json(value));
  return json;
}

Json Json::array() {
  Json json;
  json.type_ = BERTH_JSON_ARRAY;
  return json;
}

const Json& Json::at(size_t index) const { return index < size() ? *children_[index] : null_value(); }

const Json* Json::find(std::string_view key) const {
  if (type_ != BERTH_JSON_OBJECT || children_.empty() || (ascending_ && children_.back()->key_ < key)) return nullptr;
  // From the end: when a text repeats a key, the last one counts.
  for (auto child = children_.rbegin(); child != children_.rend(); ++child) {
    if ((*child)->key_ == key) return child->get();
  }
  return nullptr;
}

const Json& Json::operator[](std::string_view key) const {
  const Json* found = find(key);
  return found != nullptr ? *found : null_value();
}

Json& Json::add(std::string_view key, Json&& value) {
  constexpr size_t usual_size = 8;
  if (children_.capacity() == 0) children_.reserve(usual_size);
  ascending_ = ascending_ && (children_.empty() || children_.back()->key_ < key);
  Json& child = *children_.emplace_back(std::make_unique<Json>(std::move(value)));
  child.key_ = key;
  return child;
}

Json& Json::put(std::string_view key, Json value) {
  if (type_ != BERTH_JSON_OBJECT) *this = object();
  if (const Json* found = find(key)) return const_cast<Json&>(*found) = std::move(value);
  return add(key, std::move(value));
}

Json& Json::append(Json value) {
  if (type_ != BERTH_JSON_ARRAY) *this = array();
  return add({}, std::move(value));
}

Json Json::take(std::string_view key) {
  const Json* found = find(key);
  return found != nullptr ? std::move(const_cast<Json&>(*found)) : Json();
}

}  // namespace berth
