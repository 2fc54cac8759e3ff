// SPDX-License-Identifier: Apache-2.0
#include "core/policy/resources/volume_resolution.hpp"

namespace berth::policy {

Result<Bind> bind_for(const VolumeRecord& volume, const VolumeMount& mount) {
  // A bind follows links, and a workload could have left one there that leads anywhere on the node.
  if (!mount.subpath.empty()) {
    return invalid("volume ", volume.full_name(), " is a folder of the node's, so it takes no subpath; bind ",
                   quote(cat(volume.device, '/', mount.subpath)), " instead");
  }
  return Bind{.source = volume.device, .target = mount.target, .seed = !mount.no_copy && !volume.read_only};
}

Result<> check_unresolved(const WorkloadSpec& spec) {
  if (std::ranges::all_of(spec.volumes, [](const VolumeMount& it) { return it.project.empty(); })) return {};
  return invalid("a volume cannot name its project; use its full name");
}

Result<> check_device(const VolumeSpec& spec) {
  if (spec.device.empty()) return spec.read_only ? invalid("only a volume with a device can be read-only") : Result<>();
  if (spec.external) return invalid("an external volume cannot have a device");
  if (spec.device.starts_with('/') && !contains(spec.device, '\0')) return {};
  return invalid("the device ", quote(spec.device), " must be an absolute path");
}

Result<> VolumeResolver::resolve(Deployment& deployment) {
  const ProjectSpec& project = deployment.spec;
  Volumes declared;
  for (const auto& [service, spec] : project.services) {
    BERTH_TRY(about(deployment, service, check_unresolved(spec)));
    for (const VolumeMount& mount : spec.volumes) {
      if (!mount.name.empty() && project.volumes.contains(mount.name)) declared[mount.name];
    }
  }
  StringMap full_names;  // By the volume's key, as the request has them.
  for (auto& [key, volume] : declared) {
    const VolumeSpec& declaration = project.volumes.at(key);
    volume = BERTH_TRY(about(key, declaration, declared_volume(key, project)));
    const std::string name = name_asked(requester_.project, key, declaration);
    const std::string full_name = name.empty() ? cat(requester_.project, '_', key) : name;
    if (const auto [other, fresh] = full_names.emplace(volume.key(), full_name); !fresh && other->second != full_name)
      names_.warn(full_name, cat("this is the same volume as ", other->second));
  }
  for (auto& [service, spec] : deployment.spec.services)
    BERTH_TRY(about(deployment, service, resolve_service(spec, project, declared)));
  return {};
}

Result<> VolumeResolver::resolve(JobSpec& spec, bool bare_names) {
  BERTH_TRY(check_unresolved(spec));
  Volumes volumes;
  for (const VolumeMount& mount : spec.volumes) {
    if (mount.name.empty()) continue;
    volumes[mount.name] = BERTH_TRY(job_volume(mount.name, bare_names).within("volume ", quote(mount.name)));
  }
  return mount(spec, volumes);
}

Result<VolumeRecord> VolumeResolver::declared_volume(const std::string& key, const ProjectSpec& project) {
  const VolumeSpec& declaration = project.volumes.at(key);
  BERTH_TRY(check_device(declaration));
  const std::string name = name_asked(requester_.project, key, declaration);
  if (!name.empty()) return declare(BERTH_TRY(named_volume(key, name, project)), declaration);
  const VolumeRecord* found = names_.at(requester_.project, key);
  if (found == nullptr) found = names_.called(cat(requester_.project, '_', key));
  return declare(found != nullptr ? *found : names_.unsaved(key), declaration);
}

Result<VolumeRecord> VolumeResolver::named_volume(const std::string& key, const std::string& name,
                                                  const ProjectSpec& project) {
  const bool external = project.volumes.at(key).external;
  if (name == cat(requester_.project, '_', key) && names_.own(key) != nullptr) return *names_.own(key);
  const VolumeRecord* own = names_.own(name);
  const VolumeRecord* found = own != nullptr && own->inherited ? own : BERTH_TRY(names_.find(name, external));
  const bool by_default_name = found != nullptr && found->given_name != name && found->default_name() == name;
  if (found != nullptr && (by_default_name || !names_.is_own(*found))) return *found;

  // The project's own NAME will do, unless the request means another volume by that key.
  const auto is_other_key = [&](const std::string& it) {
    return it != key && project.volumes.contains(it) &&
           name_asked(requester_.project, it, project.volumes.at(it)).empty();
  };
  if (found == nullptr && !is_other_key(name)) found = own;
  const std::string advice = found == nullptr ? namesake_advice(name) : "";
  if (found == nullptr && external) return names_.missing(name, advice);
  if (!advice.empty()) names_.warn(name, "this volume is new and empty" + advice);
  VolumeRecord record = found != nullptr
                            ? *found
                            : names_.unsaved(ResourceNames<VolumeRecord>::free_name(name, [&](const std::string& it) {
                                return is_other_key(it) || names_.at(requester_.project, it) != nullptr;
                              }));
  BERTH_TRY(names_.give_name(record, name, external));
  return record;
}

std::string VolumeResolver::namesake_advice(const std::string& name) const {
  const auto others = names_.where([&name](const VolumeRecord& it) { return it.inherited && it.name == name; });
  if (others.empty() || requester_.by_token) return {};
  return cat("; to use project ", others[0]->project, "'s, write `name: ", others[0]->default_name(), '`');
}

Result<VolumeRecord> VolumeResolver::declare(VolumeRecord record, const VolumeSpec& declaration) {
  if (requester_.by_token && (!declaration.device.empty() || !record.device.empty()))
    return invalid("a project's token cannot use a volume that is a folder of the node's");
  const bool differs = declaration.device != record.device || declaration.read_only != record.read_only;
  if (!names_.is_own(record)) {
    if (declaration.device.empty() || !differs) return record;
    return fail(Status::conflict, record.full_name(), " exists already, with other options");
  }
  record.inherited = false;
  record.declared = !declaration.external;
  if (declaration.external) return names_.keep(record);
  if (differs) BERTH_TRY(requester_.check_unshared(record, "the device"));
  if (differs && !declaration.device.empty() && contains(held_, record.key()))
    return fail(Status::conflict,
                "a backend holds its data, which a device would hide; remove it first with `berth -p ", record.project,
                " volume rm ", record.name, '`');
  record.by_token = record.by_token && requester_.by_token;
  record.labels = declaration.labels;
  record.device = declaration.device;
  record.read_only = declaration.read_only;
  return names_.keep(record);
}

Result<VolumeRecord> VolumeResolver::undeclared_volume(const std::string& name, bool external) {
  const VolumeRecord* found = names_.at(requester_.project, name);
  if (found == nullptr && external) {
    return invalid("the external volume ", printable(name), " does not exist in this project; make it with `berth -p ",
                   requester_.project, " volume create ", printable(name), '`');
  }
  VolumeRecord record = found != nullptr ? *found : names_.unsaved(name);
  if (!names_.is_own(record)) return record;
  record.inherited = record.inherited || found == nullptr;
  record.declared = !external && (record.declared || found == nullptr);
  return names_.keep(record);
}

Result<VolumeRecord> VolumeResolver::job_volume(const std::string& name, bool bare_names) {
  if (const VolumeRecord* own = names_.at(requester_.project, name)) {
    const VolumeRecord* shared = bare_names && own->by_token ? names_.called(name) : nullptr;
    return shared != nullptr ? *shared : names_.keep(*own);
  }
  if (const VolumeRecord* found = BERTH_TRY(names_.find(name, true))) {
    if (!found->by_token || names_.is_own(*found)) return *found;
    return invalid("a token of project ", found->project, " made it; to use it, run the job with `-p ", found->project,
                   '`');
  }
  VolumeRecord record = names_.unsaved(name);
  if (bare_names) BERTH_TRY(names_.give_name(record, name, false));
  return names_.keep(record);
}

Result<> VolumeResolver::resolve_service(ServiceSpec& spec, const ProjectSpec& project, Volumes volumes) {
  const Strings externals = std::exchange(spec.external_volumes, {});
  spec.device_volumes.clear();
  for (const std::string& name : externals) {
    if (!project.volumes.contains(name)) volumes[name] = BERTH_TRY(undeclared_volume(name, true));
  }
  for (const VolumeMount& mount : spec.volumes) {
    if (mount.name.empty()) continue;
    if (!volumes.contains(mount.name)) volumes[mount.name] = BERTH_TRY(undeclared_volume(mount.name, false));
    const VolumeRecord& volume = volumes.at(mount.name);
    const bool external = project.volumes.contains(mount.name) ? project.volumes.at(mount.name).external
                                                               : contains(externals, mount.name);
    if (!volume.device.empty()) {
      spec.device_volumes.push_back(volume.key());
    } else if (external && names_.is_own(volume)) {
      spec.external_volumes.push_back(volume.name);
    }
  }
  return mount(spec, volumes);
}

Result<> VolumeResolver::mount(WorkloadSpec& spec, const Volumes& volumes) const {
  for (VolumeMount& mount : std::exchange(spec.volumes, {})) {
    if (mount.name.empty()) {
      spec.volumes.push_back(std::move(mount));
      continue;
    }
    const VolumeRecord& volume = volumes.at(mount.name);
    if (requester_.by_token && (!names_.is_own(volume) || !volume.device.empty()))
      return invalid("a project's token cannot use volume ", mount.name, ", which ",
                     volume.device.empty() ? "is not the project's" : "is a folder of the node's");
    if (requester_.by_token && contains(volume.name, '@'))
      return invalid("a project's token cannot name the anonymous volume ", volume.name);
    if (!volume.device.empty()) {
      Bind bind = BERTH_TRY(bind_for(volume, mount));
      (mount.read_only || volume.read_only ? spec.read_only_binds : spec.binds).push_back(std::move(bind));
      continue;
    }
    mount.name = volume.name;
    if (!names_.is_own(volume)) mount.project = volume.project;
    spec.volumes.push_back(std::move(mount));
  }
  return {};
}

}  // namespace berth::policy
