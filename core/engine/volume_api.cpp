// SPDX-License-Identifier: Apache-2.0
#include "core/engine/volume_api.hpp"

#include "core/base/clock.hpp"
#include "core/engine/engine.hpp"
#include "core/model/syntax/names.hpp"
#include "core/policy/resources/catalog_edits.hpp"
#include "core/policy/resources/resolution.hpp"

namespace berth::engine {
namespace {

Result<> check_no_device(const VolumeRecord& record) {
  if (record.device.empty()) return {};
  return invalid("volume ", record.full_name(), " is the folder ", quote(record.device), "; copy its files there");
}

}  // namespace

Strings KnownVolume::users_of(const VolumeStatus& copy) const {
  return copy.node.empty() || homes.empty() || contains(homes, copy.node) ? users : Strings{};
}

bool KnownVolume::in_use() const {
  if (copies.empty()) return in_use(data());
  return std::ranges::any_of(copies, [this](const VolumeStatus& copy) { return in_use(copy); });
}

Result<> KnownVolume::check_unused() const {
  if (!in_use()) return {};
  if (!jobs.empty()) {
    return fail(Status::conflict, "volume ", record.name, " is in use by job ", join(jobs),
                users.empty() ? "; abort that first" : cat(" and by ", join(users), "; end those first"),
                ", or use --force");
  }
  return fail(Status::conflict, "volume ", record.name, " is in use", users.empty() ? "" : " by ", join(users),
              "; remove its service first, or use --force");
}

Result<VolumeApi::Index> VolumeApi::list(const std::string& project, const std::string& node, bool sizes) {
  const auto copies = BERTH_TRY(held(project, node, sizes));
  Index volumes;
  BERTH_TRY(
      engine_.system->with_catalog({}, [&](const policy::Catalog& catalog, const policy::ServiceRecords& services) {
        for (const auto& [key, record] : catalog.all_volumes(keys_of(copies))) {
          if (project.empty() || record.project == project) volumes[key] = {record, policy::users_of(record, services)};
        }
        return Result<>();
      }));
  for (const VolumeStatus& copy : copies) volumes[volume_key(copy)].copies.push_back(copy);
  Work placed = work();
  for (auto& [key, volume] : volumes)
    std::tie(volume.jobs, volume.homes) = std::tie(placed.jobs[key], placed.homes[key]);
  return volumes;
}

Result<KnownVolume> VolumeApi::find(const VolumeName& which) {
  const Index volumes = BERTH_TRY(list({}, which.node));
  policy::Records<VolumeRecord> records;
  for (const auto& [key, volume] : volumes) records[key] = volume.record;
  const KnownVolume& volume =
      volumes.at(BERTH_TRY(policy::pick_volume(records, which.project, which.name, which.any_full_name)).key());
  const auto elsewhere = [&volume](const VolumeStatus& it) { return it.node != volume.copies.front().node; };
  if (std::ranges::any_of(volume.copies, elsewhere))
    return invalid("several nodes have a volume ", which.name, "; pick one with --node");
  return volume;
}

Result<KnownVolume> VolumeApi::create(const std::string& project, VolumeSpec spec, bool any_full_name) {
  if (spec.name.empty()) spec.name = new_id() + new_id();
  spec.created_ms = now_ms();
  const Strings keys = BERTH_TRY(held_keys());
  KnownVolume volume;
  const auto edit = [&](policy::Catalog& catalog, const policy::ServiceRecords& services) -> Result<> {
    volume.record = BERTH_TRY(any_full_name ? policy::create_shared_volume(catalog, keys, project, spec)
                                            : policy::create_volume(catalog, keys, project, spec));
    volume.users = policy::users_of(volume.record, services);
    return {};
  };
  BERTH_TRY(engine_.system->with_catalog({"volume.create", {}, project, spec.name}, edit));
  return volume;
}

Result<> VolumeApi::forget(const KnownVolume& volume) const {
  // The removal of a copy is audited already.
  const trust::AuditEvent event{
      volume.copies.empty() ? "volume.remove" : "", {}, volume.record.project, volume.record.name};
  return engine_.system->with_catalog(event,
                                      [&volume](policy::Catalog& catalog, const policy::ServiceRecords& /*services*/) {
                                        catalog.volumes.erase(volume.record.key());
                                        return Result<>();
                                      });
}

Result<> VolumeApi::remove(const VolumeName& which, bool force) {
  const KnownVolume volume = BERTH_TRY(find(which));
  if (!force) BERTH_TRY(volume.check_unused());
  if (!volume.copies.empty()) BERTH_TRY(remove_data(volume.data(), force));
  bool remains = volume.copies.size() > 1;
  if (!which.node.empty())
    remains = contains(keys_of(BERTH_TRY(held(volume.record.project, {}, false))), volume.record.key());
  if (remains && volume.copies.empty())
    return fail(Status::not_found, "volume ", which.name, " is on another node; see `berth volume ls`");
  return remains ? Result<>() : forget(volume);
}

Result<KnownVolume> VolumeApi::to_be_made(const VolumeName& which) const {
  KnownVolume volume;
  const auto choose = [&](policy::Catalog& /*catalog*/, const policy::ServiceRecords& services) -> Result<> {
    Strings named;
    for (const ServiceRecord* service : services)
      std::ranges::copy(named_volumes(service->project, service->current.spec), std::back_inserter(named));
    auto record =
        policy::pick_volume(policy::Catalog().all_volumes(named), which.project, which.name, which.any_full_name);
    if (!record && record.error().status != Status::not_found) return record.error();
    volume.record =
        record.value_or({{which.project.empty() ? std::string(default_project) : which.project, which.name}});
    return {};
  };
  BERTH_TRY(engine_.system->with_catalog({}, choose));
  return volume;
}

Result<> VolumeApi::import_tar(const VolumeName& which, const std::string& backend, const Upload& tar) {
  auto volume = find(which);
  const bool is_new = !volume && volume.error().status == Status::not_found;
  if (is_new) volume = to_be_made(which);
  if (!volume) return volume.error();
  BERTH_TRY(check_no_device(volume->record));
  VolumeStatus data = volume->data();
  if (volume->copies.empty()) std::tie(data.node, data.backend) = std::tie(which.node, backend);
  BERTH_TRY(import_data(data, tar));
  if (!is_new || !which.project.empty() || volume->record.project != default_project) return {};
  Strings keys = BERTH_TRY(held_keys());
  keys.push_back(volume->record.key());
  return engine_.system->with_catalog({}, [&](policy::Catalog& catalog, const policy::ServiceRecords& /*services*/) {
    policy::share_name(catalog, keys, volume->record.key());
    return Result<>();
  });
}

Result<> VolumeApi::export_tar(const VolumeName& which, const VolumeExport& request) {
  const KnownVolume volume = BERTH_TRY(find(which));
  BERTH_TRY(check_no_device(volume.record));
  if (!volume.copies.empty()) return export_data(volume.data(), request);
  return fail(Status::not_found, "no backend here holds data of volume ", which.name, "; see `berth volume ls`");
}

Result<> VolumeApi::resolve_for(JobSpec& spec, const std::string& project, const Caller& caller) {
  if (spec.volumes.empty()) return {};
  // Backends are not asked when the project has a record of each volume.
  std::optional<Strings> keys;
  bool resolved = false;
  const auto resolve = [&](policy::Catalog& catalog, const policy::ServiceRecords& services) -> Result<> {
    if (!keys && policy::needs_held_volumes(spec, project, catalog)) return {};
    resolved = true;
    catalog = BERTH_TRY(
        policy::resolve_volumes(spec, project, caller.is_confined(), {catalog, services, keys.value_or(Strings{})}));
    return {};
  };
  BERTH_TRY(engine_.system->with_catalog({}, resolve));
  if (resolved) return {};
  keys = BERTH_TRY(held_keys());
  return engine_.system->with_catalog({}, resolve);
}

Result<Strings> VolumeApi::owned_by(const std::string& project, const std::optional<Strings>& in_file,
                                    const Caller& caller) {
  const Index volumes = BERTH_TRY(list(project));
  Strings keys;
  for (const auto& [key, volume] : volumes) {
    if (caller.is_confined() && !volume.record.device.empty()) continue;
    const bool anonymous = contains(volume.record.name, '@');
    if (anonymous ? volume.in_use() : policy::goes_with_project(volume.record, project, in_file)) keys.push_back(key);
  }
  return keys;
}

Result<std::map<std::string, Strings>> VolumeApi::remove_unused(const std::string& project, const Strings& keys) {
  const Index volumes = BERTH_TRY(list(project));
  std::map<std::string, Strings> names{{"removed", {}}, {"in_use", {}}};
  for (const auto& [key, volume] : volumes) {
    if (!contains(keys, key)) continue;
    names[volume.in_use() ? "in_use" : "removed"].push_back(volume.record.full_name());
    if (volume.in_use()) continue;
    for (const VolumeStatus& copy : volume.copies)
      BERTH_TRY(remove_data(copy, false).within("cannot remove volume ", volume.record.full_name()));
    BERTH_TRY(forget(volume));
  }
  return names;
}

}  // namespace berth::engine
