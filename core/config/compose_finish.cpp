#include "core/config/compose_finish.hpp"

#include <set>

#include "core/config/compose_find.hpp"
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

/// As `docker run --env-file` reads it: a value is the rest of its line.
Result<> read_raw_env_file(const std::string& path, const StringMap& outer, StringMap& found) {
  for (const std::string& line : split(BERTH_TRY(read_text_file(path)), '\n')) {
    const auto [written, value] = cut(line, '=');
    const std::string name(trim(written));
    if (!name.starts_with('#') && (value || outer.contains(name))) found[name] = value ? *value : outer.at(name);
  }
  return {};
}

/// Adds what the files under `files_key` hold to the map under `key`, whose own entries win. The files see `outer`.
Result<> fold_in(Yaml& service, const char* files_key, const char* key, const StringMap& outer, Strings& warnings) {
  StringMap found;
  const Yaml files = take(service, files_key).value_or(Yaml{});
  for (const Yaml& entry : files.children) {
    const std::string& path = entry.kind == Kind::map ? entry.text_of("path") : entry.text;
    if (entry.text_of("required") == "false" && !exists(path)) continue;
    if (entry.text_of("format") == "raw") {
      BERTH_TRY(entry.here(read_raw_env_file(path, outer, found)));
    } else {
      found = BERTH_TRY(entry.here(load_env_file(path, outer, std::move(found), warnings)));
    }
  }
  for (const auto& [name, value] : found) put_default(submap(service, key), name, value);
  return {};
}

Result<> complete_environment(Yaml& service, const Context& context) {
  fill_from_environment(member(service, "environment"), context.variables);
  StringMap visible = context.variables;
  for (const Yaml& own : service["environment"].children) {
    if (own.kind != Kind::null) visible.emplace(own.key, own.text);
  }
  return fold_in(service, "env_file", "environment", visible, context.warnings);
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
  std::erase_if(service.children, [](const Yaml& child) { return child.kind == Kind::null; });
  BERTH_TRY(complete_environment(service, context));
  BERTH_TRY(fold_in(service, "label_file", "labels", {}, context.warnings));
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
  if (!service.text_of("network_mode").empty() && !service["networks"].children.empty()) {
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

/// Only with exactly these options does Compose take a device to be a path of the project's.
void resolve_device(Yaml& volume, const Context& context) {
  Yaml* options = member(volume, "driver_opts");
  if (options == nullptr || volume.text_of("driver") != "local" || options->text_of("o") != "bind") return;
  if (Yaml* device = member(*options, "device")) device->text = context.absolute(device->text);
}

}  // namespace

void fill_from_environment(Yaml* map, const StringMap& variables) {
  for (size_t i = 0; map != nullptr && i < map->children.size(); ++i) {
    Yaml& entry = map->children[i];
    if (entry.kind != Kind::null || !variables.contains(entry.key)) continue;
    entry.kind = Kind::scalar;
    entry.text = variables.at(entry.key);
  }
}

void resolve_devices(Yaml& document, const Context& context) {
  if (Yaml* volumes = member(document, "volumes")) {
    for (Yaml& volume : volumes->children) resolve_device(volume, context);
  }
}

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
  resolve_devices(project.document, context);
  return check_consistency(project);
}

}  // namespace berth::compose
