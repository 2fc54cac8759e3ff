#include "core/config/compose_shapes.hpp"
#include "support/text.hpp"

namespace berth::compose {
namespace {

using Kind = Yaml::Kind;

/// What makes two items of a list the same one.
std::string identity(const std::string& list, const Yaml& item) {
  if (item.kind == Kind::scalar) return std::string(list == "tmpfs" ? cut(item.text, ':').first : item.text);
  if (list == "ports") {
    return cat(item.text_of("host_ip") == "0.0.0.0" ? "" : item.text_of("host_ip"), ' ', item.text_of("published"), ' ',
               item.text_of("target"), item.text_of("protocol"));
  }
  for (const char* key : {"target", "source", "path"}) {
    if (item.find(key) != nullptr && !item.text_of(key).empty()) return item.text_of(key);
  }
  return item.place.text();
}

void drop_resets(Yaml& node) {
  std::erase_if(node.children, [](const Yaml& child) { return child.tag == "!reset"; });
  for (Yaml& child : node.children) drop_resets(child);
}

}  // namespace

void fold_duplicates(Yaml& list) {
  std::map<std::string, size_t> positions;
  for (Yaml& item : std::exchange(list.children, {})) {
    const auto [known, fresh] = positions.emplace(identity(list.key, item), list.children.size());
    (fresh ? list.children.emplace_back() : list.children[known->second]) = std::move(item);
  }
}

void merge(Yaml& base, Yaml over) {
  const bool is_command = over.kind == Kind::list && contains(Strings{"command", "entrypoint", "test"}, over.key);
  if (over.kind == Kind::null && base.kind == Kind::map) return;
  if (over.tag == "!override" || is_command || base.kind != over.kind || over.kind == Kind::scalar) {
    drop_resets(base = std::move(over));
    return;
  }
  for (Yaml& child : over.children) {
    const auto same = std::find_if(base.children.begin(), base.children.end(), [&](const Yaml& old) {
      return over.kind == Kind::map ? old.key == child.key : identity(over.key, old) == identity(over.key, child);
    });
    if (child.tag == "!reset") {
      if (same != base.children.end()) base.children.erase(same);
    } else if (same == base.children.end()) {
      drop_resets(base.children.emplace_back(std::move(child)));
    } else if (over.kind == Kind::map) {
      merge(*same, std::move(child));
    } else {
      *same = std::move(child);
    }
  }
}

}  // namespace berth::compose
