#include "core/config/compose_finish.hpp"

#include <set>

#include "core/config/variables.hpp"
#include "core/model/text_file.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::compose {
namespace {

using Kind = Yaml::Kind;

bool is_active(const Yaml& service, const Strings& profiles) {
  const auto& own = service["profiles"].children;
  return own.empty() || contains(profiles, "*") ||
         std::any_of(own.begin(), own.end(), [&](const Yaml& profile) { return contains(profiles, profile.text); });
}

Result<StringMap> read_env_file(const Yaml& entry, const std::string& path, const StringMap& variables) {
  if (entry.text_of("required") == "false" && !exists(path)) return StringMap{};
  const std::string text = BERTH_TRY(entry.here(read_text_file(path)));
  if (entry.text_of("format") != "raw") return parse_env_file(text, variables).within(path);
  StringMap found;
  for (const std::string& line : split(text, '\n')) {
    const auto [name, value] = cut(line, '=');
    if (value && !trim(name).starts_with('#')) found[std::string(trim(name))] = *value;
  }
  return found;
}

/// Adds what the files under `files_key` hold to the map under `key`, whose own entries win.
Result<> fold_in(Yaml& service, const char* files_key, const char* key, const Context& context) {
  StringMap found;
  for (const Yaml& entry : take(service, files_key).value_or(Yaml{}).children) {
    StringMap visible = context.variables;
    visible.insert(found.begin(), found.end());
    StringMap more =
        BERTH_TRY(read_env_file(entry, entry.kind == Kind::map ? entry.text_of("path") : entry.text, visible));
    more.merge(found);
    found = std::move(more);
  }
  for (const auto& [name, value] : found) put_default(submap(service, key), name, value);
  return {};
}

void fill_from_environment(Yaml* map, const StringMap& variables) {
  for (size_t i = 0; map != nullptr && i < map->children.size(); ++i) {
    Yaml& entry = map->children[i];
    if (entry.kind != Kind::null || !variables.contains(entry.key)) continue;
    entry.kind = Kind::scalar;
    entry.text = variables.at(entry.key);
  }
}

void add_implied_dependencies(Yaml& service) {
  const auto imply = [&service](std::string_view written, bool restart) {
    const std::string name(cut(written, ':').first);
    if (service["depends_on"].find(name) != nullptr) return;
    Yaml& added = submap(submap(service, "depends_on"), name);
    if (restart) put_flag(added, "restart");
  };
  for (const std::string& link : service["links"].as_strings().value_or({})) imply(link, true);
  for (const char* key : {"network_mode", "ipc", "pid"}) {
    if (const std::string mode = service.text_of(key); mode.starts_with("service:")) imply(mode.substr(8), true);
  }
  for (const std::string& from : service["volumes_from"].as_strings().value_or({})) {
    if (!from.starts_with("container:")) imply(from, false);
  }
  if (Yaml* dependencies = member(service, "depends_on")) {
    for (Yaml& dependency : dependencies->children) {
      put_default(dependency, "condition", "service_started");
      put_default(dependency, "required", "true", true);
    }
  }
}

Result<> complete_service(Yaml& service, const Context& context) {
  for (const char* key : {"ports", "volumes", "devices", "secrets", "configs", "tmpfs"}) {
    if (Yaml* list = member(service, key)) fold_duplicates(*list);
  }
  fill_from_environment(member(service, "environment"), context.variables);
  BERTH_TRY(fold_in(service, "env_file", "environment", context));
  BERTH_TRY(fold_in(service, "label_file", "labels", context));
  if (Yaml* build = member(service, "build")) {
    put_default(*build, "context", context.folder);
    if (build->find("dockerfile_inline") == nullptr) put_default(*build, "dockerfile", "Dockerfile");
    fill_from_environment(member(*build, "args"), context.variables);
    if (Yaml* args = member(*build, "args"))
      std::erase_if(args->children, [](const Yaml& it) { return it.kind == Kind::null; });
  } else if (service.text_of("image").empty() && service.find("provider") == nullptr) {
    return service.error("a service needs an image");
  }
  if (service.text_of("pull_policy") == "if_not_present") member(service, "pull_policy")->text = "missing";
  if (service.find("network_mode") != nullptr && !service["networks"].children.empty()) {
    return service["network_mode"].error("it cannot be combined with networks");
  }
  if (service.find("network_mode") == nullptr && service["networks"].children.empty()) {
    put(submap(service, "networks"), "default", Kind::null);
  }
  add_implied_dependencies(service);
  return {};
}

/// The nodes with which a service names things of one top-level section, and the names.
std::vector<std::pair<const Yaml*, std::string>> references(const Yaml& service, const std::string& section) {
  std::vector<std::pair<const Yaml*, std::string>> found;
  for (const Yaml& item : service[section].children) {
    if (section == "volumes" && item.text_of("type") != "volume") continue;
    const std::string name = section == "networks" ? item.key : item.text_of("source");
    if (!name.empty()) found.emplace_back(&item, name);
  }
  return found;
}

/// Checks that each one used is declared, names them, and drops the rest.
Result<> settle_section(ComposeProject& project, const std::string& section) {
  Yaml declared = take(project.document, section).value_or(Yaml{.kind = Kind::map, .key = section});
  if (section == "networks") submap(declared, "default");
  std::set<std::string> used;
  for (const Yaml& service : project.document["services"].children) {
    for (const auto& [node, name] : references(service, section)) {
      used.insert(name);
      if (declared.find(name) != nullptr) continue;
      return invalid(node->place.text(), ": service ", quote(service.key), ": ", quote(name),
                     " is not under the top-level ", section);
    }
  }
  std::erase_if(declared.children, [&used](const Yaml& entry) { return !used.contains(entry.key); });
  for (Yaml& entry : declared.children) {
    put_default(entry, "name", entry.text_of("external") == "true" ? entry.key : cat(project.name, '_', entry.key));
  }
  if (!declared.children.empty()) project.document.children.push_back(std::move(declared));
  return {};
}

Result<> check_dependencies(const ComposeProject& project) {
  const Yaml& services = project.document["services"];
  std::map<std::string, std::map<std::string, Dependency>> needs;
  for (const Yaml& service : services.children) {
    auto& own = needs[service.key];
    for (const Yaml& needed : service["depends_on"].children) {
      own[needed.key] = {BERTH_TRY(needed["condition"].as_enum<Condition>()), false,
                         needed.text_of("required") == "false"};
      if (own[needed.key].optional || services.find(needed.key) != nullptr) continue;
      return invalid(needed.key_place.text(), ": service ", quote(service.key), " depends on ", quote(needed.key),
                     contains(project.inactive, needed.key) ? ", whose profile is off" : ", which is not in the file");
    }
  }
  BERTH_TRY(dependency_order(needs).within(services.key_place.text()));
  return {};
}

}  // namespace

Result<> finish(ComposeProject& project, const Strings& profiles, const Context& context) {
  take(project.document, "version");
  put_text(project.document, "name", project.name);
  std::vector<Yaml>& services = submap(project.document, "services").children;
  for (const Yaml& service : services) {
    if (!is_active(service, profiles)) project.inactive.push_back(service.key);
  }
  std::erase_if(services, [&](const Yaml& service) { return contains(project.inactive, service.key); });
  for (Yaml& service : services) BERTH_TRY(complete_service(service, context));
  for (const char* section : {"networks", "volumes", "secrets", "configs"}) BERTH_TRY(settle_section(project, section));
  return check_dependencies(project);
}

}  // namespace berth::compose
