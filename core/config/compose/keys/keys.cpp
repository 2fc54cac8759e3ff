// SPDX-License-Identifier: Apache-2.0
#include "core/config/compose/keys/keys.hpp"

#include "core/model/syntax/units.hpp"
#include "support/text.hpp"

namespace berth::config::compose {
namespace {

/// Compose passes such a value on as it does an absent one.
bool asks_for_nothing(const Yaml& node) {
  if (node.kind == Yaml::Kind::scalar) return contains(Strings{"", "false", "0", "0s"}, node.text);
  return node.children.empty();
}

}  // namespace

std::string KeyReader::about(const Yaml& node) const {
  const Place& place = node.key_place.file ? node.key_place : node.place.file ? node.place : subject_.key_place;
  const bool keyed = !node.key.empty() && &node != &subject_;
  return cat(place.text(), ": ", kind_, ' ', quote(subject_.key), ": ", keyed ? node.key + ": " : "");
}

void KeyReader::note(const Result<>& outcome) const {
  if (!outcome) refusals_.push_back(printable(outcome.error().message));
}

void KeyReader::read(const Yaml& map, const Readers& readers) const {
  for (const Yaml& entry : map.children) {
    if (const auto reader = readers.find(entry.key); reader != readers.end()) {
      note(reader->second(entry));
    } else if (entry.key == "x-berth") {
      note(refuse(entry, "this key belongs directly under a service"));
    } else if (!entry.key.starts_with("x-") && !asks_for_nothing(entry)) {
      note(refuse(entry, "berth does not support this"));
    }
  }
}

Yaml::Visit KeyReader::nested(Readers readers) const {
  return [this, readers = std::move(readers)](const Yaml& node) {
    read(node, readers);
    return Result<>();
  };
}

Yaml::Visit KeyReader::each(Yaml::Visit read_one) const {
  return [this, read_one = std::move(read_one)](const Yaml& node) {
    for (const Yaml& child : node.children) note(read_one(child));
    return Result<>();
  };
}

Yaml::Visit KeyReader::one_of(const char* values, std::string* target) const {
  return [this, values, target](const Yaml& node) -> Result<> {
    if (node.kind == Yaml::Kind::scalar && node.text.empty()) return {};
    if (!contains(words(values), node.text))
      return refuse(node, quote(node.text), " is not supported; use ", join(words(values), " or "));
    if (target != nullptr) *target = node.text;
    return {};
  };
}

Result<std::string> ServiceReader::other_service(const Yaml& node, std::string_view kind, std::string_view name) {
  for (const Yaml& other : project.document["services"].children) {
    const std::string& given = other.text_of("container_name");
    const std::string container = given.empty() ? cat(project.name, '-', other.key, "-1") : given;
    if (name != (kind == "service" ? other.key : container)) continue;
    if (&other == &service) return refuse(node, "a service cannot name itself here");
    if (service["depends_on"].find(other.key) == nullptr) spec.depends_on[other.key].restart = !node.key.empty();
    return other.key;
  }
  return refuse(node, "this project has no ", kind, ' ', quote(name),
                kind == "service" ? "" : ", and berth shares nothing with other projects' containers");
}

Readers ignoring(std::string_view keys, Readers readers) {
  for (const std::string& key : words(keys)) readers[key] = ignore;
  return readers;
}

Result<int64_t> number(const Yaml& node) { return node.as_integer(-1, INT64_MAX); }
Result<int64_t> limit(const Yaml& node) { return std::max<int64_t>(0, BERTH_TRY(number(node))); }
Result<int> count(const Yaml& node) { return static_cast<int>(BERTH_TRY(node.as_integer(0, INT32_MAX))); }
Result<int64_t> milliseconds(const Yaml& node) { return node.here(parse_duration_ms(node.text)); }
Result<int64_t> millicores(const Yaml& node) { return node.here(parse_cpu_millis(node.text)); }
Result<bool> is_true(const Yaml& node) { return node.text == "true"; }

Result<Ulimit> ulimit_of(const Yaml& node) {
  const bool single = node.kind == Yaml::Kind::scalar;
  const int64_t soft = BERTH_TRY(number(single ? node : node["soft"]));
  const int64_t hard = BERTH_TRY(number(single ? node : node["hard"]));
  return Ulimit{soft, hard};
}

Result<StringMap> string_map(const Yaml& node) {
  StringMap map;
  for (const Yaml& entry : node.children)
    if (entry.kind != Yaml::Kind::null) map[entry.key] = entry.text;
  return map;
}

Readers declaration_readers(const ComposeProject& project, const Yaml& node, Declaration& declaration) {
  declaration.place = node.key_place.text();
  declaration.external = node.text_of("external") == "true";
  const std::string usual = declaration.external ? node.key : cat(project.name, '_', node.key);
  if (node.text_of("name") != usual) declaration.name = node.text_of("name");
  return {{"name", ignore}, {"external", ignore}, {"labels", into(declaration.labels, string_map)}};
}

}  // namespace berth::config::compose
