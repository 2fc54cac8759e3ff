// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/policy/resources/resource_names.hpp"
#include "core/policy/services/apply.hpp"

namespace berth::policy {

/// For a volume that is a folder of the node's.
Result<Bind> bind_for(const VolumeRecord& volume, const VolumeMount& mount);

/// The volumes' half of resolve_resources(). After a failure, the request and the catalog are half changed.
class VolumeResolver {
 public:
  VolumeResolver(const Requester& requester, Catalog& catalog, const Strings& held)
      : requester_(requester), held_(held), names_(requester, catalog.all_volumes(held), catalog.volumes) {}

  Result<> resolve(Deployment& deployment);
  /// With `bare_names`, a new volume is given its name in the project as its full one.
  Result<> resolve(JobSpec& spec, bool bare_names);

 private:
  using Volumes = std::map<std::string, VolumeRecord>;  ///< By the name in the request.

  Result<VolumeRecord> declared_volume(const std::string& key, const ProjectSpec& project);
  Result<VolumeRecord> named_volume(const std::string& key, const std::string& name, const ProjectSpec& project);
  Result<VolumeRecord> declare(VolumeRecord record, const VolumeSpec& declaration);
  Result<VolumeRecord> undeclared_volume(const std::string& name, bool external);
  Result<VolumeRecord> job_volume(const std::string& name, bool bare_names);
  Result<> resolve_service(ServiceSpec& spec, const ProjectSpec& project, Volumes volumes);
  Result<> mount(WorkloadSpec& spec, const Volumes& volumes) const;
  /// Advice, if another project has a volume that may have been declared with this name.
  [[nodiscard]] std::string namesake_advice(const std::string& name) const;

  const Requester& requester_;
  const Strings& held_;
  ResourceNames<VolumeRecord> names_;
};

/// Fails unless it can be a volume's folder.
Result<> check_device(const VolumeSpec& spec);

}  // namespace berth::policy
