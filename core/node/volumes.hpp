#pragma once

#include "core/node/node.hpp"

namespace berth::node {

/// Of every backend that is ready. An empty project means all. It blocks, so it is not for the loop's thread.
Result<std::vector<VolumeStatus>> list_volumes(Node& node, const std::string& project, bool sizes);

}  // namespace berth::node
