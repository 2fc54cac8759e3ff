// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/controller/scheduling.hpp"
#include "core/controller/services/replica_scheduler.hpp"
#include "core/policy/services/apply.hpp"

namespace berth::controller {

/// By service. One that is absent has no image here.
using ServiceImages = std::map<std::string, ImageTraits>;

/// Checks everything, and then changes all of the services or none. The request must be valid.
Result<policy::DeploymentReport> deploy_across(ServiceParts& parts, const policy::Deployment& asked,
                                               const ServiceImages& images);

}  // namespace berth::controller
