// From the records of release 0.1.0 to schema 2. Steps read and write JSON, not today's structs, so that they give the
// same result however those change.
#include "core/store/migrations.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

/// Every service had networks and volumes, but none had a record. Their `name:` was not kept, so they are `inherited`.
Result<Changes> record_networks_and_volumes(const Changes& records) {
  std::map<std::string, Json> networks;
  std::map<std::string, Json> volumes;
  const auto own = [](const std::string& project, const std::string& name, bool declared) {
    return Json::object({{"project", project}, {"name", name}, {"inherited", true}, {"declared", declared}});
  };
  for (const auto& [kind, key, value] : records) {
    if (kind != "service") continue;
    // One that is damaged is reported as such when it is loaded.
    const Json service = Json::parse(value.value_or("")).value_or({});
    const std::string& project = service["project"].string();
    if (project.empty()) continue;
    const auto externals = from_json<std::vector<std::string>>(service["policy"]["external_volumes"]).value_or({});
    for (const char* version : {"previous", "current"}) {
      const Json& spec = service[version]["spec"];
      if (spec.is_null()) continue;
      if (spec["networks"].size() == 0 && !spec["network_host"].boolean() && !spec["network_none"].boolean())
        networks.try_emplace(project + "/default", own(project, "default", true));
      for (const Json& membership : spec["networks"]) {
        const std::string name(membership.key());
        const bool external = membership["external"].boolean();
        Json& network = networks[cat(external ? "" : project, '/', name)] =
            external ? Json::object({{"project", ""}, {"name", name}, {"given_name", name}, {"ownerless", true}})
                     : own(project, name, true);
        if (!external) network.put("internal", membership["internal"].boolean());
      }
      for (const Json& mount : spec["volumes"]) {
        const std::string& name = mount["name"].string();
        const std::string volume = cat(project, '/', name);
        if (name.empty() || (volumes.contains(volume) && !contains(externals, name))) continue;
        volumes[volume] = own(project, name, !contains(externals, name));
      }
    }
  }
  Changes changes;
  for (const auto& [key, network] : networks) changes.push_back({"network", key, network.text()});
  for (const auto& [key, volume] : volumes) changes.push_back({"volume", key, volume.text()});
  return changes;
}

}  // namespace

Migration to_schema_2() { return {record_networks_and_volumes, add_containers}; }

}  // namespace berth
