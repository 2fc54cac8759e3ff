// SPDX-License-Identifier: Apache-2.0
// From the records of release 0.1.0 to schema 2. Steps read and write JSON, not today's structs, so that they give the
// same result however those change.
#include "core/model/container.hpp"
#include "core/model/service.hpp"
#include "core/store/migrations.hpp"
#include "support/text.hpp"

namespace berth::store {
namespace {

using RecordsByKey = std::map<std::string, Json>;

/// Every service had networks and volumes, but none had a record. Their `name:` was not kept, so they are `inherited`.
Result<Changes> record_networks_and_volumes(const Changes& records) {
  RecordsByKey networks;
  RecordsByKey volumes;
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

Result<RecordsByKey> records_of_kind(const Changes& records, std::string_view kind) {
  RecordsByKey found;
  for (const Change& record : records) {
    if (record.kind == kind)
      found[record.key] = BERTH_TRY(Json::parse(*record.value).within("the stored ", kind, ' ', record.key));
  }
  return found;
}

/// By "PROJECT/SERVICE REVISION".
Result<RecordsByKey> stored_versions(const Changes& records) {
  RecordsByKey versions;
  for (const char* kind : {"service", "assignment"}) {
    const RecordsByKey holders = BERTH_TRY(records_of_kind(records, kind));
    for (const auto& [key, holder] : holders) {
      for (const char* field : {"current", "previous", "version"}) {
        const Json& version = holder[field];
        if (!version.is_null())
          versions[cat(holder["project"].string(), '/', holder["name"].string(), ' ', version["revision"].string())] =
              version;
      }
    }
  }
  return versions;
}

/// Schema 1 counted a memory limit where there was no reservation.
Json reservations_of(const Json& version) {
  return Json::object({{"memory_bytes", version["spec"]["reserved_memory_bytes"].integer()},
                       {"cpu_millis", version["spec"]["reserved_cpu_millis"].integer()}});
}

std::string hostname_of(const Json& replica) {
  for (const Json& entry : replica["exec"]["env"])
    if (const auto [name, value] = cut(entry.string(), '='); name == "HOSTNAME") return std::string(value.value_or(""));
  return {};
}

/// Schema 2 has containers. Each replica gets one that is named after its instance, so that it keeps its host name.
Result<Changes> add_containers(const Changes& records) {
  RecordsByKey versions = BERTH_TRY(stored_versions(records));
  RecordsByKey replicas = BERTH_TRY(records_of_kind(records, "replica"));
  RecordsByKey instances = BERTH_TRY(records_of_kind(records, "instance"));
  RecordsByKey placements = BERTH_TRY(records_of_kind(records, "placement"));
  Changes changes;
  for (auto& [id, replica] : replicas) {
    const std::string service = replica["service"].string();
    const Json& version = versions[cat(service, ' ', replica["revision"].string())];
    const auto spec = from_json<ReplicaSpec>(version["spec"]);
    // An ended instance's address was given back, and may be another's by now.
    if (!replica["exit"].is_null()) replica.put("address", "");
    const std::string address = replica["address"].string();
    const ContainerRecord container{
        id,
        service,
        replica["backend"].string(),
        version["image"]["digest"].string(),
        address,
        spec ? reach_beyond_project(*spec).value_or("") : "settings that are not on record"};
    replica.put("container", id);
    replica.put("hostname", hostname_of(replica));
    changes.insert(changes.end(), {Change::put(id, container), {"replica", id, replica.text()}});
    if (!address.empty()) changes.push_back(Change::put(address, AddressRecord{address, service}));
    if (!instances.contains(id)) continue;
    instances[id].put("container", id);
    instances[id].put("demand", reservations_of(version));
    changes.push_back({"instance", id, instances[id].text()});
  }
  for (auto& [decision, placement] : placements) {
    const Json& version = versions[cat(placement["project"].string(), '/', placement["name"].string(), ' ',
                                       placement["revision"].string())];
    if (version.is_null()) continue;
    placement.put("demand", reservations_of(version));
    changes.push_back({"placement", decision, placement.text()});
  }
  return changes;
}

}  // namespace

Migration to_schema_2() { return {record_networks_and_volumes, add_containers}; }

}  // namespace berth::store
