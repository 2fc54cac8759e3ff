// What Compose asks of a project once its files are merged.
#include <set>

#include "core/config/compose_finish.hpp"
#include "support/text.hpp"

namespace berth::compose {
namespace {

/// Two keys that give one value.
Result<> check_agreement(const Yaml& own, const Yaml& deployed, std::string_view path, std::string_view unset) {
  if (own.text.empty() || deployed.text.empty() || own.text == deployed.text) return {};
  if (own.text == unset || deployed.text == unset) return {};
  return own.error("it differs from deploy.", path, " at ", deployed.place.text(), "; keep one of them");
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
  if (replicas.kind == Yaml::Kind::null) return {};
  if (BERTH_TRY(replicas.as_integer(0, INT32_MAX)) > 1 && !service.text_of("container_name").empty()) {
    return replicas.error("container_name allows only one replica");
  }
  return {};
}

Result<> check_targets(const Yaml& service) {
  std::set<std::string_view> in_memory;
  for (const Yaml& tmpfs : service["tmpfs"].children) in_memory.insert(cut(tmpfs.text, ':').first);
  for (const Yaml& mount : service["volumes"].children) {
    if (in_memory.contains(mount.text_of("target")))
      return mount.error(quote(mount.text_of("target")), " is also under tmpfs");
  }
  return {};
}

Result<> check_test(const Yaml& test) {
  if (test.children.empty() || contains(words("CMD CMD-SHELL NONE"), test.children[0].text)) return {};
  return test.error("a list begins with CMD, CMD-SHELL or NONE");
}

Result<> check_source(const Yaml& source, const Strings& ways) {
  const auto given =
      std::count_if(ways.begin(), ways.end(), [&](const auto& way) { return source.find(way) != nullptr; });
  const bool elsewhere = source.text_of("external") == "true" || source.find("driver") != nullptr;
  return given == 1 || (given == 0 && elsewhere) ? Result<>() : source.error("give exactly one of ", join(ways));
}

Result<> check_external(const Yaml& volume) {
  if (volume.text_of("external") != "true") return {};
  for (const char* key : {"driver", "driver_opts", "labels"}) {
    if (volume.find(key) != nullptr)
      return volume[key].error("an external volume is made elsewhere, and takes only a name");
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

}  // namespace

Result<> check_consistency(const ComposeProject& project) {
  StringMap containers;
  for (const Yaml& service : project.document["services"].children) {
    BERTH_TRY(check_amounts(service));
    BERTH_TRY(check_targets(service));
    BERTH_TRY(check_test(service["healthcheck"]["test"]));
    const Yaml& name = service["container_name"];
    if (!name.text.empty() && !containers.emplace(name.text, service.key).second)
      return name.error("service ", quote(containers[name.text]), " has that name too");
  }
  for (const Yaml& volume : project.document["volumes"].children) BERTH_TRY(check_external(volume));
  for (const Yaml& secret : project.document["secrets"].children)
    BERTH_TRY(check_source(secret, {"file", "environment"}));
  for (const Yaml& config : project.document["configs"].children)
    BERTH_TRY(check_source(config, {"file", "environment", "content"}));
  return check_dependencies(project);
}

}  // namespace berth::compose
