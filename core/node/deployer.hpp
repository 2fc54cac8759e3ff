// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/node/node.hpp"
#include "core/policy/services/apply.hpp"

namespace berth::node {

/// Checks everything, and then changes all of the services or none. It blocks, so it is not for the loop's thread.
Result<policy::DeploymentReport> deploy_on(Node& node, const policy::Deployment& deployment);

}  // namespace berth::node
