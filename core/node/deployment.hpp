#pragma once

#include "core/node/node.hpp"

namespace berth {

/// Checks everything, and then changes all of the services or none. It blocks, so it is not for the loop's thread.
Result<DeploymentReport> deploy(Node& node, const Deployment& deployment);

}  // namespace berth
