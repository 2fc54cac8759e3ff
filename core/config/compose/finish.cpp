// SPDX-License-Identifier: Apache-2.0
// What is done to a project, and asked of it, once its files are merged.
#include <set>

#include "core/base/text_file.hpp"
#include "core/config/compose/load.hpp"
#include "core/config/compose/variables.hpp"
#include "core/model/protocol/limits.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::config::compose {
namespace {

bool is_active(const Yaml& service, const Strings& profiles) {
  const auto& own = service["profiles"].children;
  return own.empty() || contains(profiles, "*") ||
         std::ranges::find_first_of(own, profiles, {}, &Yaml::text) != own.end();
}

/// As `docker run --env-file` reads it: a value is the rest of its line.
Result<> read_raw_env_file(const std::string& path, const StringMap& outer, const EnvFileUse& use, StringMap& found) {
  const std::string text = BERTH_TRY(read_text_file(path));
  BERTH_TRY(use.budget->read_variables(text.size()).within(path));
  for (std::string_view rest = text; !rest.empty();) {
    const auto [line, after] = cut(rest, '\n');
    rest = after.value_or("");
    auto [written, value] = cut(line, '=');
    const std::string name(trim(written));
    if ((name.empty() && !value) || name.starts_with('#')) continue;
    for (const StringMap* known : {&outer, use.service}) {
      if (!value && known != nullptr && known->contains(name)) value = known->at(name);
    }
    BERTH_TRY(use.budget->spend({1, std::ssize(name) + std::ssize(value.value_or(""))}).within(path));
    if (value) found[name] = *value;
    if (found.size() > max_variables) return invalid(path, ": there are more than ", max_variables, " variables");
  }
  return {};
}

/// Adds what the files under `files_key` hold to the map under `key`, whose own entries win. The files see `outer`.
Result<> fold_in(Yaml& service, const char* files_key, const char* key, const StringMap& outer, const EnvFileUse& use) {
  StringMap found;
  const Yaml files = take(service, files_key).value_or(Yaml{});
  for (const Yaml& entry : files.children) {
    const std::string& path = entry.kind == Kind::map ? entry.text_of("path") : entry.text;
    if (entry.text_of("required") == "false" && !exists(path)) continue;
    if (entry.text_of("format") == "raw") {
      BERTH_TRY(entry.here(read_raw_env_file(path, outer, use, found)));
    } else {
      found = BERTH_TRY(entry.here(load_env_file(path, outer, std::move(found), use)));
    }
  }
  if (found.empty()) return {};
  Yaml& map = submap(service, key);
  for (const Yaml& own : map.children) found.erase(own.key);
  map.children.reserve(map.children.size() + found.size());
  for (auto& [name, value] : found) {
    map.children.push_back(
        {.kind = Kind::scalar, .place = map.place, .text = std::move(value), .key = name, .key_place = map.place});
  }
  return {};
}

void add_implied_dependencies(Yaml& service) {
  const auto imply = [&service](std::string_view written, bool restart) {
    const std::string name(cut(written, ':').first);
    if (service["depends_on"].find(name) != nullptr) return;
    Yaml& added = submap(submap(service, "depends_on"), name);
    if (restart) put_flag(added, "restart");
  };
  for (const std::string& link : service["links"].as_strings().value_or({})) imply(link, true);
  for (const char* key : {"network_mode", "ipc", "pid"})
    if (const std::string mode = service.text_of(key); mode.starts_with("service:")) imply(mode.substr(8), true);
  for (const std::string& from : service["volumes_from"].as_strings().value_or({}))
    if (!from.starts_with("container:")) imply(from, false);
  if (service.find("depends_on") == nullptr) return;
  for (Yaml& dependency : member(service, "depends_on")->children) {
    put_default(dependency, "condition", "service_started");
    put_default(dependency, "required", "true", true);
  }
}

/// Some backends need no image.
bool names_backend(const Yaml& service) {
  return !service.text_of("runtime").empty() || !service["x-berth"].text_of("backend").empty();
}

Result<> complete_service(Yaml& service, const Context& context) {
  const auto is_null = [](const Yaml& node) { return node.kind == Kind::null; };
  std::erase_if(service.children, is_null);
  BERTH_TRY(fill_from_environment(member(service, "environment"), context));
  StringMap visible;
  for (const Yaml& own : service["environment"].children)
    if (own.kind != Kind::null) visible.emplace(own.key, own.text);
  BERTH_TRY(
      fold_in(service, "env_file", "environment", context.variables, {&context.budget, &context.warnings, &visible}));
  BERTH_TRY(fold_in(service, "label_file", "labels", {}, {&context.budget, &context.warnings}));
  if (Yaml* build = member(service, "build")) {
    put_default(*build, "context", context.folder);
    if (build->find("dockerfile_inline") == nullptr) put_default(*build, "dockerfile", "Dockerfile");
    BERTH_TRY(fill_from_environment(member(*build, "args"), context));
    if (Yaml* args = member(*build, "args")) std::erase_if(args->children, is_null);
  } else if (service.text_of("image").empty() && service.find("provider") == nullptr && !names_backend(service)) {
    return service.error("a service needs an image");
  }
  if (service.text_of("pull_policy") == "if_not_present") member(service, "pull_policy")->text = "missing";
  if (!service.text_of("network_mode").empty() && !service["networks"].children.empty())
    return service["network_mode"].error("this key cannot be combined with networks");
  if (service.find("network_mode") == nullptr && service["networks"].children.empty())
    put(submap(service, "networks"), "default", Kind::null);
  add_implied_dependencies(service);
  return {};
}

/// Checks that each one used is declared, names them, and drops the rest.
Result<> resolve_section(ComposeProject& project, const std::string& section) {
  Yaml declared = take(project.document, section).value_or(Yaml{.kind = Kind::map, .key = section});
  if (section == "networks") submap(declared, "default");
  std::set<std::string> used;
  for (const Yaml& service : project.document["services"].children) {
    for (const Yaml* uses : {&service[section], &service["build"][section]}) {
      for (const Yaml& item : uses->children) {
        const std::string& name = section == "networks" ? item.key : item.text_of("source");
        if (name.empty() || (section == "volumes" && item.text_of("type") != "volume")) continue;
        used.insert(name);
        if (declared.find(name) != nullptr) continue;
        return invalid(item.place.text(), ": service ", quote(service.key), ": ", quote(name),
                       " is not under the top-level ", section);
      }
    }
  }
  std::erase_if(declared.children, [&used](const Yaml& entry) { return !used.contains(entry.key); });
  for (Yaml& entry : declared.children)
    put_default(entry, "name", entry.text_of("external") == "true" ? entry.key : cat(project.name, '_', entry.key));
  if (!declared.children.empty()) project.document.children.push_back(std::move(declared));
  return {};
}

/// Two keys that give one value.
Result<> check_agreement(const Yaml& own, const Yaml& deployed, std::string_view path, std::string_view unset) {
  if (own.text.empty() || deployed.text.empty() || own.text == deployed.text) return {};
  if (own.text == unset || deployed.text == unset) return {};
  return own.error("the value differs from deploy.", path, " at ", deployed.place.text(), "; keep one of them");
}

Result<> check_amounts(const Yaml& service) {
  const Yaml& limits = service["deploy"]["resources"]["limits"];
  const Yaml& reservations = service["deploy"]["resources"]["reservations"];
  BERTH_TRY(check_agreement(service["cpus"], limits["cpus"], "resources.limits.cpus", "0"));
  BERTH_TRY(check_agreement(service["mem_limit"], limits["memory"], "resources.limits.memory", "0"));
  BERTH_TRY(check_agreement(service["pids_limit"], limits["pids"], "resources.limits.pids", "0"));
  BERTH_TRY(check_agreement(service["mem_reservation"], reservations["memory"], "resources.reservations.memory", "0"));
  BERTH_TRY(check_agreement(service["scale"], service["deploy"]["replicas"], "replicas", ""));
  const Yaml& replicas = service.find("scale") != nullptr ? service["scale"] : service["deploy"]["replicas"];
  if (replicas.kind == Kind::null) return {};
  if (BERTH_TRY(replicas.as_integer(0, INT32_MAX)) > 1 && !service.text_of("container_name").empty())
    return replicas.error("container_name allows only one replica");
  return {};
}

Result<> check_targets(const Yaml& service) {
  std::set<std::string_view> in_memory;
  for (const Yaml& tmpfs : service["tmpfs"].children) in_memory.insert(cut(tmpfs.text, ':').first);
  for (const Yaml& mount : service["volumes"].children) {
    const std::string& target = mount.text_of("target");
    if (in_memory.contains(target)) return mount.error(quote(target), " is also under tmpfs");
  }
  return {};
}

Result<> check_source(const Yaml& source, const Strings& ways) {
  const auto given = std::ranges::count_if(ways, [&](const auto& way) { return source.find(way) != nullptr; });
  const bool elsewhere = source.text_of("external") == "true" || source.find("driver") != nullptr;
  return given == 1 || (given == 0 && elsewhere) ? Result<>() : source.error("give exactly one of ", join(ways));
}

Result<> check_external(const Yaml& volume) {
  if (volume.text_of("external") != "true") return {};
  for (const char* key : {"driver", "driver_opts", "labels"}) {
    if (const Yaml* given = volume.find(key))
      return given->error("an external volume is made elsewhere, and takes only a name");
  }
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

/// Refuses a finished project whose keys contradict each other.
Result<> check_consistency(const ComposeProject& project) {
  const Yaml& document = project.document;
  StringMap containers;
  for (const Yaml& service : document["services"].children) {
    BERTH_TRY(check_amounts(service));
    BERTH_TRY(check_targets(service));
    const Yaml& test = service["healthcheck"]["test"];
    if (!test.children.empty() && !contains(words("CMD CMD-SHELL NONE"), test.children[0].text))
      return test.error("a list begins with CMD, CMD-SHELL or NONE");
    const Yaml& name = service["container_name"];
    if (!name.text.empty() && !containers.emplace(name.text, service.key).second)
      return name.error("service ", quote(containers[name.text]), " has that name too");
  }
  for (const Yaml& volume : document["volumes"].children) BERTH_TRY(check_external(volume));
  for (const Yaml& secret : document["secrets"].children) BERTH_TRY(check_source(secret, {"file", "environment"}));
  for (const Yaml& config : document["configs"].children)
    BERTH_TRY(check_source(config, {"file", "environment", "content"}));
  return check_dependencies(project);
}

}  // namespace

Result<StringMap> load_env_file(const std::string& path, const StringMap& outer, StringMap earlier,
                                const EnvFileUse& use) {
  const std::string text = BERTH_TRY(read_text_file(path));
  Strings own;
  StringMap found =
      BERTH_TRY(parse_env_file(text, outer, std::move(earlier), {use.budget, &own, use.service}).within(path));
  for (const std::string& warning : own) add_warning(*use.warnings, cat(path, ": ", warning));
  return found;
}

Result<> fill_from_environment(Yaml* map, const Context& context) {
  if (map == nullptr) return {};
  for (Yaml& entry : map->children) {
    if (entry.kind != Kind::null || !context.variables.contains(entry.key)) continue;
    entry.kind = Kind::scalar;
    entry.text = context.variables.at(entry.key);
    BERTH_TRY(entry.here(context.budget.spend({0, std::ssize(entry.text)})));
  }
  return {};
}

void resolve_devices(Yaml& document, const Context& context) {
  if (document.find("volumes") == nullptr) return;
  for (Yaml& volume : member(document, "volumes")->children) {
    // Only with exactly these options does Compose take a device to be a path of the project's.
    if (volume.text_of("driver") != "local" || volume["driver_opts"].text_of("o") != "bind") continue;
    if (Yaml* device = member(*member(volume, "driver_opts"), "device")) device->text = context.absolute(device->text);
  }
}

Result<> finish(ComposeProject& project, const Strings& profiles, const Context& context) {
  take(project.document, "version");
  put_text(project.document, "name", project.name);
  std::vector<Yaml>& services = submap(project.document, "services").children;
  for (const Yaml& service : services)
    if (!is_active(service, profiles)) project.inactive.push_back(service.key);
  std::erase_if(services, [&](const Yaml& service) { return contains(project.inactive, service.key); });
  for (Yaml& service : services) BERTH_TRY(complete_service(service, context));
  for (const char* section : {"networks", "volumes", "secrets", "configs"})
    BERTH_TRY(resolve_section(project, section));
  resolve_devices(project.document, context);
  return check_consistency(project);
}

}  // namespace berth::config::compose
