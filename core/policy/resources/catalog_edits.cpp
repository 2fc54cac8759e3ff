// SPDX-License-Identifier: Apache-2.0
#include "core/policy/resources/catalog_edits.hpp"

#include "core/policy/resources/addresses.hpp"
#include "core/policy/resources/volume_resolution.hpp"

namespace berth::policy {
namespace {

template <class Record>
Result<Record> pick_record(const Records<Record>& records, const std::string& project, const std::string& name) {
  std::vector<const Record*> found;
  for (const auto& [key, record] : records) {
    if (!project.empty() && record.project != project) continue;
    if (project.empty() ? record.has_shared_name() && record.given_name == name : record.name == name) return record;
    if (record.name == name || record.default_name() == name || record.full_name() == name) found.push_back(&record);
  }
  if (found.empty())
    return fail(Status::not_found, "there is no ", Record::kind, ' ', quote(name),
                project.empty() ? "" : " in project ", project, "; see `berth ", Record::kind, " ls`");
  if (found.size() > 1) return invalid("several projects have a ", Record::kind, ' ', name, "; pick one with -p");
  return *found.front();
}

/// The one that a new one of this name would be mistaken for. What a token made takes no name from the administrator.
template <class Record>
const Record* namesake_in(const Records<Record>& records, const std::string& project, const std::string& name) {
  const Record* found = nullptr;
  for (const auto& [key, record] : records) {
    if (project.empty() && record.has_shared_name() && record.given_name == name) return &record;
    if (project.empty() ? record.full_name() == name && !record.by_token : key == cat(project, '/', name))
      found = &record;
  }
  return found;
}

Result<> check_new(const std::string& project, const Declaration& declaration) {
  if (!project.empty() && !is_project_name(project))
    return invalid(quote(project), " is not a project name: use a-z, 0-9, - and _");
  if (!is_plain_name(declaration.name))
    return invalid(quote(declaration.name), " is not a name: use letters, digits, '.', '_' and '-'");
  if (declaration.labels.contains("")) return invalid("a label needs a key");
  return declaration.external ? invalid("only a project's file can call something external") : Result<>();
}

CatalogEntry new_resource(const std::string& project, const Declaration& declaration) {
  return {.project = project,
          .name = declaration.name,
          .given_name = project.empty() ? declaration.name : "",
          .ownerless = project.empty(),
          .labels = declaration.labels,
          .created_ms = declaration.created_ms,
          .annotations = declaration.annotations};
}

}  // namespace

Result<NetworkRecord> create_network(Catalog& catalog, const std::string& project, const NetworkSpec& spec) {
  BERTH_TRY(check_new(project, spec));
  if (project.empty() && (spec.name == "host" || spec.name == "none"))
    return invalid("the name ", spec.name, " is reserved for network_mode");
  const auto all = catalog.all_networks();
  if (const NetworkRecord* other = namesake_in(all, project, spec.name))
    return fail(Status::conflict, "network ", other->full_name(), " exists already");
  const NetworkRecord record{new_resource(project, spec), spec.internal, spec.addressing};
  BERTH_TRY(validate(record.addressing));
  BERTH_TRY(check_subnets(record, catalog));
  return catalog.networks[record.key()] = record;
}

Result<VolumeRecord> create_volume(Catalog& catalog, const Strings& held, const std::string& project,
                                   const VolumeSpec& spec) {
  BERTH_TRY(check_new(project, spec));
  BERTH_TRY(check_device(spec));
  const auto all = catalog.all_volumes(held);
  const VolumeRecord* other = namesake_in(all, project, spec.name);
  const std::string of_jobs = cat(default_project, '/', spec.name);
  const bool is_of_jobs = other == nullptr && project.empty() && all.contains(of_jobs) && !all.at(of_jobs).by_token &&
                          !all.at(of_jobs).has_shared_name();
  if (is_of_jobs) other = &all.at(of_jobs);
  if (other != nullptr) {
    if (!spec.device.empty() && (spec.device != other->device || spec.read_only != other->read_only))
      return fail(Status::conflict, "volume ", other->full_name(), " exists already, with other options");
    if (is_of_jobs) share_name(catalog, held, of_jobs);
    return is_of_jobs ? catalog.volumes.at(of_jobs) : *other;
  }
  VolumeRecord record{new_resource(project, spec), spec.device, spec.read_only};
  if (project.empty()) {
    record.project = default_project;
    record.name = ResourceNames<VolumeRecord>::free_name(
        spec.name, [&all](const std::string& it) { return all.contains(cat(default_project, '/', it)); });
  }
  return catalog.volumes[record.key()] = record;
}

void share_name(Catalog& catalog, const Strings& held, const std::string& key) {
  const auto all = catalog.all_volumes(held);
  if (!all.contains(key)) return;
  VolumeRecord record = all.at(key);
  if (!is_plain_name(record.name) || namesake_in(all, {}, record.name) != nullptr) return;
  record.given_name = record.name;
  record.name_is_local = record.inherited = false;
  catalog.volumes[key] = record;
}

Result<VolumeRecord> pick_volume(const Records<VolumeRecord>& volumes, const std::string& project,
                                 const std::string& name, bool any_full_name) {
  auto own = pick_record(volumes, project, name);
  if (own || own.error().status != Status::not_found || project.empty()) return own;
  // As in an apply, a key of the project's means a volume that was given its default name.
  Records<VolumeRecord> others = volumes;
  std::erase_if(others, [&](const auto& entry) {
    const VolumeRecord& it = entry.second;
    if (it.has_shared_name() && it.given_name == cat(project, '_', name)) return false;
    return !any_full_name || (it.full_name() != name && it.default_name() != name);
  });
  if (others.empty()) return own;
  return others.size() == 1 ? others.begin()->second : pick_record(others, {}, name);
}

Result<VolumeRecord> create_shared_volume(Catalog& catalog, const Strings& held, const std::string& project,
                                          const VolumeSpec& spec) {
  if (const auto known = pick_volume(catalog.all_volumes(held), project, spec.name, true)) {
    VolumeSpec again = spec;
    again.name = known->name;
    return create_volume(catalog, held, known->project, again);
  }
  const VolumeRecord made = BERTH_TRY(create_volume(catalog, held, project, spec));
  share_name(catalog, held, made.key());
  return catalog.volumes.at(made.key());
}

Result<> remove_network(Catalog& catalog, const ServiceRecords& services, const std::string& project,
                        const std::string& name) {
  const NetworkRecord network = BERTH_TRY(pick_record(catalog.all_networks(), project, name));
  if (network.ownerless && network.name == bridge_network)
    return invalid("network ", bridge_network, " is built in, and cannot be removed");
  if (const Strings users = users_of(network, services); !users.empty())
    return fail(Status::conflict, "network ", network.full_name(), " is in use by ", join(users));
  catalog.networks.erase(network.key());
  return {};
}

void remove_unused_networks(Catalog& catalog, const ServiceRecords& services, const std::string& project) {
  std::erase_if(catalog.networks, [&](const auto& entry) {
    return entry.second.belongs_to(project) && entry.second.declared && users_of(entry.second, services).empty();
  });
}

bool goes_with_project(const VolumeRecord& volume, const std::string& project, const std::optional<Strings>& in_file) {
  if (!volume.belongs_to(project)) return false;
  if (!in_file) return volume.declared;
  if (!volume.declared && !volume.inherited) return false;
  return contains(*in_file, volume.default_name()) ||
         contains(*in_file, volume.inherited ? volume.name : volume.given_name);
}

}  // namespace berth::policy
