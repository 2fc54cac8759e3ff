// SPDX-License-Identifier: Apache-2.0
// Compose's rules for laying one file, or one service, over another.
#include "core/config/compose/shapes.hpp"
#include "support/text.hpp"

namespace berth::config::compose {
namespace {

/// What makes two items of a list the same one. Nothing does, in a list whose order and repeats matter.
std::optional<std::string> identity(const std::string& list, const Yaml& item) {
  static const Strings sequences = words("command entrypoint test constraints post_start pre_stop pre_start");
  if (contains(sequences, list)) return std::nullopt;
  if (item.kind == Kind::scalar) return std::string(list == "tmpfs" ? cut(item.text, ':').first : item.text);
  if (list == "ports") {
    const std::string& address = item.text_of("host_ip");
    return cat(address == "0.0.0.0" ? "" : address, ' ', item.text_of("published"), ' ', item.text_of("target"),
               item.text_of("protocol"));
  }
  if (list == "configs" && item.find("target") == nullptr) return '/' + item.text_of("source");
  for (const char* key : {"target", "source", "path", "subnet"})
    if (!item.text_of(key).empty()) return item.text_of(key);
  return std::nullopt;
}

/// Whether `over` takes the place of `base` whole, where it would otherwise add to it.
bool replaces(const Yaml& base, const Yaml& over, const std::string& path) {
  const bool both_have_drivers = base.find("driver") != nullptr && over.find("driver") != nullptr;
  if (path == "services.*.logging") return both_have_drivers && base.text_of("driver") != over.text_of("driver");
  return path == "services.*.command" || path == "services.*.entrypoint" || path == "services.*.healthcheck.test";
}

void drop_resets(Yaml& node) {
  std::erase_if(node.children, [](const Yaml& child) { return child.tag == "!reset"; });
  for (Yaml& child : node.children) drop_resets(child);
}

void fold_list(Yaml& list) {
  std::map<std::string, size_t> positions;
  for (Yaml& item : std::exchange(list.children, {})) {
    const auto same = identity(list.key, item);
    const size_t at = same ? positions.emplace(*same, list.children.size()).first->second : list.children.size();
    (at == list.children.size() ? list.children.emplace_back() : list.children[at]) = std::move(item);
  }
}

bool same_value(const Yaml& first, const Yaml& second) {
  if (first.kind != second.kind || first.text != second.text || first.children.size() != second.children.size())
    return false;
  for (size_t i = 0; i < first.children.size(); ++i) {
    const Yaml& child = first.children[i];
    if (!same_value(child, first.kind == Kind::map ? second[child.key] : second.children[i])) return false;
  }
  return true;
}

void merge_lists(Yaml& base, Yaml over) {
  drop_resets(over);
  std::erase_if(over.children, [&base](const Yaml& item) {
    const auto is_item = [&item](const Yaml& old) { return same_value(old, item); };
    return !identity(base.key, item) && std::ranges::any_of(base.children, is_item);
  });
  std::ranges::move(over.children, std::back_inserter(base.children));
  fold_list(base);
}

}  // namespace

void fold_duplicates(Yaml& service) {
  for (Yaml& list : service.children) {
    if (list.kind != Kind::list || list.tag == "!reset" || list.key.starts_with("x-")) continue;
    drop_resets(list);
    fold_list(list);
  }
}

void clear_tagged(Yaml& base, const Yaml& over) {
  if (over.kind != Kind::map) return;
  for (const Yaml& child : over.children) {
    if (child.tag == "!reset" || child.tag == "!override") {
      take(base, child.key);
    } else if (Yaml* same = member(base, child.key)) {
      clear_tagged(*same, child);
    }
  }
}

void merge(Yaml& base, Yaml over, const std::string& path) {
  if (over.kind == Kind::null && base.kind == Kind::map) return;
  if (over.tag == "!override" || base.kind != over.kind || over.kind == Kind::scalar || replaces(base, over, path)) {
    drop_resets(base = std::move(over));
    return;
  }
  if (base.kind == Kind::list) return merge_lists(base, std::move(over));
  for (Yaml& child : over.children) {
    Yaml* same = member(base, child.key);
    if (child.tag == "!reset") {
      take(base, child.key);
    } else if (same == nullptr) {
      drop_resets(base.children.emplace_back(std::move(child)));
    } else {
      const std::string inner = path.empty() ? child.key : cat(path, '.', contains(path, '.') ? child.key : "*");
      merge(*same, std::move(child), inner);
    }
  }
}

}  // namespace berth::config::compose
