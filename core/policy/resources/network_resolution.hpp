// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/policy/resources/resource_names.hpp"
#include "core/policy/services/apply.hpp"

namespace berth::policy {

/// The networks' half of resolve_resources(). After a failure, both are half changed.
Result<> resolve_networks(Deployment& deployment, const Requester& requester, Catalog& catalog);

}  // namespace berth::policy
