// SPDX-License-Identifier: Apache-2.0
// Which networks and volumes a request means, on a node and at a controller alike. All of it is pure.
//
// In a resolved spec, a mount or a membership names a project only if that is another's. The key of such a membership
// is then PROJECT/NAME. A volume that is a folder has become a bind.
#pragma once

#include "core/policy/resources/catalog.hpp"
#include "core/policy/services/apply.hpp"

namespace berth::policy {

/// What a request is resolved against.
struct ResourceView {
  const Catalog& catalog;
  ServiceRecords services;
  Strings held;  ///< The keys of the volumes that backends hold. It matters only if needs_held_volumes().
};

struct Resolution {
  Deployment deployment;
  Catalog catalog;  ///< To be stored in the same commit as the services.
  Strings warnings;
};

/// Validates the request too. Like Compose, it passes over declarations that no service uses.
Result<Resolution> resolve_resources(const Deployment& deployment, const ResourceView& view);
bool needs_held_volumes(const Deployment& deployment);

/// Fails if it names a volume's project, which only the daemon may.
Result<> check_unresolved(const WorkloadSpec& spec);

/// For a job, whose volumes are named as in its project or by their full names. With no project, a new volume gets its
/// bare name as its full one. Returns the records as they must be before it starts.
Result<Catalog> resolve_volumes(JobSpec& spec, const std::string& project, bool by_token, const ResourceView& view);
bool needs_held_volumes(const JobSpec& spec, const std::string& project, const Catalog& catalog);

}  // namespace berth::policy
