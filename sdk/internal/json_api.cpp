// SPDX-License-Identifier: Apache-2.0
#include "internal/json_api.hpp"

#include <algorithm>
#include <mutex>
#include <span>
#include <unordered_set>

namespace berth {
namespace {

std::string& parse_failure() {
  thread_local std::string message;
  return message;
}

/// What create has given out, so that releasing anything else, such as a call's reply, does nothing.
class Documents {
 public:
  /// Never destroyed: a plugin's threads may outlast main().
  static Documents& all() {
    static auto* const documents = new Documents;
    return *documents;
  }

  berth_json* create() {
    berth_json* document = lend(*new Json(Json::object()));
    const std::lock_guard lock(mutex_);
    live_.insert(document);
    return document;
  }

  void release(berth_json* document) {
    std::unique_lock lock(mutex_);
    if (live_.erase(document) == 0) return;
    lock.unlock();
    delete &borrowed(document);
  }

 private:
  std::mutex mutex_;
  std::unordered_set<berth_json*> live_;
};

berth_status set_parsed(berth_json* value, const char* text) {
  const std::string_view view = text != nullptr ? text : "";
  // Every struct and list that is written begins as one of these two.
  auto parsed = view == "{}" ? Json::object() : view == "[]" ? Json::array() : Json::parse(view);
  if (!parsed) {
    parse_failure() = parsed.error().message;
    return BERTH_INVALID;
  }
  borrowed(value) = parsed.take();
  return BERTH_OK;
}

berth_status set_descriptor(berth_json* value, int descriptor) {
  auto copy = Fd::duplicate(descriptor);
  if (!copy) return BERTH_FAILED;
  borrowed(value) = SharedFd(copy.take());
  return BERTH_OK;
}

size_t copy_out(const std::string& text, char* buffer, size_t capacity) {
  if (capacity > 0) buffer[text.copy(buffer, capacity - 1)] = '\0';
  return text.size();
}

size_t print(const berth_json* value, char* buffer, size_t capacity) {
  return copy_out(borrowed(value).text(), buffer, capacity);
}

size_t encode(const berth_json* value, char* buffer, size_t capacity) {
  std::vector<int> found;
  return copy_out(borrowed(value).text(&found), buffer, capacity);
}

size_t descriptors_in(const berth_json* value, int* list, size_t capacity) {
  std::vector<int> found;
  (void)borrowed(value).text(&found);
  std::copy_n(found.begin(), std::min(found.size(), capacity), list);
  return found.size();
}

Result<Json> decoded(std::string_view text, std::span<const int> list) {
  std::vector<SharedFd> copies;
  for (const int descriptor : list)
    copies.emplace_back(BERTH_TRY(Fd::duplicate(descriptor).within("item ", copies.size(), " of the list")));
  return Json::parse(text, &copies);
}

berth_status decode(berth_json* value, const char* text, size_t length, const int* list, size_t count) {
  auto json = decoded({text, length}, {list, count});
  const berth_status status = json ? BERTH_OK : static_cast<berth_status>(json.error().status);
  borrowed(value) = json ? json.take() : Json::object({{"message", cat("decode: ", json.error().message)}});
  return status;
}

size_t count(const berth_json* value) {
  const Json& json = borrowed(value);
  return json.type() == BERTH_JSON_STRING ? json.string().size() : json.size();
}

const berth_json* get(const berth_json* object, const char* key) {
  const Json* found = borrowed(object).find(key);
  return found != nullptr ? lend(*found) : nullptr;
}

const berth_json* at(const berth_json* parent, size_t index) {
  return index < borrowed(parent).size() ? lend(borrowed(parent).at(index)) : nullptr;
}

constexpr berth_json_api api{
    .size = sizeof(berth_json_api),
    .type = [](const berth_json* value) { return borrowed(value).type(); },
    .get = get,
    .count = count,
    .at = at,
    .key_at = [](const berth_json* object, size_t index) { return borrowed(object).at(index).key().c_str(); },
    .boolean = [](const berth_json* value) { return borrowed(value).boolean() ? 1 : 0; },
    .integer = [](const berth_json* value) { return borrowed(value).integer(); },
    .real = [](const berth_json* value) { return borrowed(value).real(); },
    .string = [](const berth_json* value) { return borrowed(value).string().c_str(); },
    .descriptor = [](const berth_json* value) { return borrowed(value).descriptor().get(); },
    .put = [](berth_json* object, const char* key) { return lend(borrowed(object).put(key, {})); },
    .append = [](berth_json* array) { return lend(borrowed(array).append({})); },
    .set_boolean = [](berth_json* value, int boolean) { borrowed(value) = boolean != 0; },
    .set_integer = [](berth_json* value, int64_t integer) { borrowed(value) = integer; },
    .set_real = [](berth_json* value, double real) { borrowed(value) = real; },
    .set_string = [](berth_json* value, const char* text) { borrowed(value) = text != nullptr ? Json(text) : Json(); },
    .set_bytes = [](berth_json* value, const char* text, size_t size) { borrowed(value) = std::string(text, size); },
    .set_copy = [](berth_json* value, const berth_json* source) { borrowed(value) = borrowed(source); },
    .set_descriptor = set_descriptor,
    .set_parsed = set_parsed,
    .create = [] { return Documents::all().create(); },
    .release = [](berth_json* document) { Documents::all().release(document); },
    .print = print,
    .encode = encode,
    .descriptors = descriptors_in,
    .decode = decode,
};

}  // namespace

const berth_json_api& detail::json_api() { return api; }
const berth_json* detail::lend(const Json& json) { return reinterpret_cast<const berth_json*>(&json); }
berth_json* detail::lend(Json& json) { return reinterpret_cast<berth_json*>(&json); }

std::string take_parse_failure() { return std::exchange(parse_failure(), {}); }

Json& borrowed(berth_json* json) { return *reinterpret_cast<Json*>(json); }

const Json& borrowed(const berth_json* json) {
  static const Json null;
  return json != nullptr ? *reinterpret_cast<const Json*>(json) : null;
}

}  // namespace berth
