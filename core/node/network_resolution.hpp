#pragma once

#include "core/node/resource_names.hpp"
#include "core/node/revision.hpp"

namespace berth {

/// The networks' half of resolve_resources(). After a failure, both are half changed.
Result<> resolve_networks(Deployment& deployment, const Requester& requester, Catalog& catalog);

}  // namespace berth
