// SPDX-License-Identifier: Apache-2.0
// Json to text and back. Apart from json.cpp, so that one file alone includes RapidJSON.
#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/prettywriter.h>
#include <rapidjson/reader.h>
#include <rapidjson/stringbuffer.h>

#include <cmath>

#include "support/json.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

constexpr std::string_view descriptor_key = "$fd";

/// `$fd`, `$$fd` and so on.
bool resembles_descriptor_key(std::string_view key) {
  return key.ends_with(descriptor_key) && key.find_first_not_of('$') == key.size() - 2;
}

}  // namespace

/// Receives RapidJSON's events, hence the capitals.
class JsonBuilder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, JsonBuilder> {
 public:
  /// Copying, printing and destroying a document recurse, so its depth must be bounded.
  static constexpr size_t max_depth = 100;

  JsonBuilder(const std::vector<SharedFd>* descriptors, size_t max_values)
      : descriptors_(descriptors), max_values_(max_values) {}

  bool Null() { return leaf({}); }
  bool Bool(bool value) { return leaf(value); }
  // RapidJSON 1.1.0's own exact conversion reads past its tables for some exponents.
  bool RawNumber(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    if (const auto integer = parse_integer<int64_t>({text, size})) return leaf(*integer);
    double real = 0;
    return std::from_chars(text, text + size, real).ec == std::errc{} && leaf(real);
  }
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) { return leaf(std::string(text, size)); }
  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    key_.assign(text, size);
    return !contains(key_, '\0');  // The ABI passes keys as C strings, so it would be taken for a shorter one.
  }
  bool StartObject() { return enter(Json::object()); }
  bool StartArray() { return enter(Json::array()); }
  bool EndObject(rapidjson::SizeType count) {
    return (descriptors_ == nullptr || resolve(*open_.back())) && EndArray(count);
  }
  bool EndArray(rapidjson::SizeType /*count*/) {
    open_.pop_back();
    return true;
  }

  [[nodiscard]] bool overfull() const { return values_ > max_values_; }
  [[nodiscard]] const std::optional<int64_t>& missing_descriptor() const { return missing_descriptor_; }
  Json take() { return std::move(root_); }

 private:
  /// Turns a reference into its descriptor, and gives any other object its own keys back.
  bool resolve(Json& object) {
    if (const Json& index = object[descriptor_key]; object.size() == 1 && index.type() == BERTH_JSON_INTEGER) {
      if (static_cast<size_t>(index.integer()) >= descriptors_->size()) {
        missing_descriptor_ = index.integer();
        return false;
      }
      object = (*descriptors_)[static_cast<size_t>(index.integer())];
    }
    for (const auto& member : object.children_) {
      if (member->key_ == descriptor_key || !resembles_descriptor_key(member->key_)) continue;
      member->key_.erase(0, 1);
      object.ascending_ = false;
    }
    return true;
  }
  Json& place(Json&& value) {
    ++values_;
    if (open_.empty()) return root_ = std::move(value);
    Json& parent = *open_.back();
    return parent.add(parent.type() == BERTH_JSON_OBJECT ? key_ : std::string_view(), std::move(value));
  }
  bool leaf(Json&& value) {
    place(std::move(value));
    return !overfull();
  }
  bool enter(Json&& container) {
    open_.push_back(&place(std::move(container)));
    return open_.size() <= max_depth && !overfull();
  }

  const std::vector<SharedFd>* descriptors_;
  size_t max_values_;
  size_t values_ = 0;
  std::optional<int64_t> missing_descriptor_;
  Json root_;
  std::vector<Json*> open_;
  std::string key_;
};

namespace {

rapidjson::SizeType length_of(const std::string& text) { return static_cast<rapidjson::SizeType>(text.size()); }

struct Descriptors {
  std::vector<int>& list;
  bool travel =
      false;  ///< Whether the reader will be given the list, and so must be able to tell data from references.
};

template <class Writer>
void emit(const Json& json, Writer& writer, const Descriptors& descriptors) {
  switch (json.type()) {
    case BERTH_JSON_BOOLEAN: writer.Bool(json.boolean()); break;
    case BERTH_JSON_INTEGER: writer.Int64(json.integer()); break;
    case BERTH_JSON_REAL: std::isfinite(json.real()) ? writer.Double(json.real()) : writer.Null(); break;
    case BERTH_JSON_STRING: writer.String(json.string().data(), length_of(json.string())); break;
    case BERTH_JSON_DESCRIPTOR:
      emit(Json::object({{descriptor_key, descriptors.list.size()}}), writer, {descriptors.list});
      descriptors.list.push_back(json.descriptor().get());
      break;
    case BERTH_JSON_ARRAY:
      writer.StartArray();
      for (const Json& item : json) emit(item, writer, descriptors);
      writer.EndArray();
      break;
    case BERTH_JSON_OBJECT:
      writer.StartObject();
      for (const Json& member : json) {
        if (descriptors.travel && resembles_descriptor_key(member.key())) {
          writer.Key(cat('$', member.key()).c_str());
        } else {
          writer.Key(member.key().data(), length_of(member.key()));
        }
        emit(member, writer, descriptors);
      }
      writer.EndObject();
      break;
    default: writer.Null();
  }
}

}  // namespace

Result<Json> Json::parse(std::string_view text, const std::vector<SharedFd>* descriptors, size_t max_values) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  JsonBuilder builder(descriptors, max_values);
  rapidjson::MemoryStream stream(text.data(), text.size());
  const rapidjson::ParseResult parsed =
      rapidjson::Reader().Parse<rapidjson::kParseNumbersAsStringsFlag>(stream, builder);
  if (builder.overfull()) return invalid("JSON has more than ", max_values, " values");
  if (const auto& index = builder.missing_descriptor())
    return invalid("JSON refers to descriptor ", *index, ", which is not in the list that came with it");
  if (parsed.Code() == rapidjson::kParseErrorTermination) {
    return invalid("JSON is nested more than ", JsonBuilder::max_depth,
                   " deep, or has a number out of range or a key with a zero byte");
  }
  if (parsed.IsError()) return invalid("not JSON at byte ", parsed.Offset(), ": ", GetParseError_En(parsed.Code()));
  if (stream.Tell() != text.size()) return invalid("not JSON at byte ", stream.Tell(), ": a zero byte");
  return builder.take();
}

std::string Json::text(std::vector<int>* descriptors) const {
  std::vector<int> unwanted;
  rapidjson::StringBuffer sink;
  rapidjson::Writer<rapidjson::StringBuffer> writer(sink);
  emit(*this, writer, {descriptors != nullptr ? *descriptors : unwanted, descriptors != nullptr});
  return {sink.GetString(), sink.GetSize()};
}

std::string Json::indented() const {
  std::vector<int> unwanted;
  rapidjson::StringBuffer sink;
  rapidjson::PrettyWriter<rapidjson::StringBuffer> writer(sink);
  writer.SetIndent(' ', 2);
  emit(*this, writer, {unwanted});
  return std::string(sink.GetString(), sink.GetSize()) + '\n';
}

}  // namespace berth
