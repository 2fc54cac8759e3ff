#include "core/node/catalog.hpp"

#include "core/node/service_view.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

template <class Record>
Result<> load_records(Store& store, Records<Record>& records) {
  const auto stored = BERTH_TRY(store.load<Record>());
  for (const Record& record : stored) records[record.key()] = record;
  return {};
}

template <class Record>
void add_differences(Changes& changes, const Records<Record>& before, const Records<Record>& after) {
  for (const auto& [key, record] : before) {
    if (!after.contains(key)) changes.push_back(Change::erase<Record>(key));
  }
  for (const auto& [key, record] : after) {
    if (!before.contains(key) || before.at(key) != record) changes.push_back(Change::put(key, record));
  }
}

Strings services_where(const ServiceRecords& services,
                       const std::function<bool(const ServiceRecord&, const ReplicaSpec&)>& uses) {
  Strings keys;
  for (const ServiceRecord* service : services) {
    if (service->removing) continue;
    if (uses(*service, service->current.spec) || (service->previous && uses(*service, service->previous->spec)))
      keys.push_back(service->key());
  }
  return keys;
}

}  // namespace

Result<Catalog> Catalog::load(Store& store) {
  Catalog catalog;
  BERTH_TRY(load_records(store, catalog.networks));
  BERTH_TRY(load_records(store, catalog.volumes));
  return catalog;
}

Changes Catalog::changes_to(const Catalog& next) const {
  Changes changes;
  add_differences(changes, networks, next.networks);
  add_differences(changes, volumes, next.volumes);
  return changes;
}

Records<NetworkRecord> Catalog::all_networks() const {
  Records<NetworkRecord> all = networks;
  const std::string name(bridge_network);
  const NetworkRecord bridge{{.name = name, .given_name = name, .ownerless = true}};
  all[bridge.key()] = bridge;
  return all;
}

Records<VolumeRecord> Catalog::all_volumes(const Strings& held) const {
  Records<VolumeRecord> all = volumes;
  for (const std::string& key : held) {
    const auto [project, name] = cut(key, '/');
    all.try_emplace(
        key,
        VolumeRecord{{.project = std::string(project), .name = std::string(name.value_or("")), .inherited = true}});
  }
  return all;
}

Strings users_of(const NetworkRecord& network, const ServiceRecords& services) {
  return services_where(services, [key = network.key()](const ServiceRecord& service, const ReplicaSpec& spec) {
    return networks_of(service.project, spec).contains(key);
  });
}

Strings users_of(const VolumeRecord& volume, const ServiceRecords& services) {
  return services_where(services, [key = volume.key()](const ServiceRecord& service, const ReplicaSpec& spec) {
    return contains(named_volumes(service.project, spec), key) || contains(service.policy.device_volumes, key);
  });
}

Strings named_volumes(const std::string& project, const WorkloadSpec& spec) {
  Strings names;
  for (const VolumeMount& volume : spec.volumes) {
    if (!volume.name.empty()) names.push_back(cat(volume.project.empty() ? project : volume.project, '/', volume.name));
  }
  return names;
}

}  // namespace berth
