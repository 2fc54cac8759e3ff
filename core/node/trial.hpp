// SPDX-License-Identifier: Apache-2.0
// Takes a service through every check of a start, starting nothing. It blocks, so it is not for the loop's thread.
#pragma once

#include "core/node/node.hpp"

namespace berth::node {

/// For replica 1, with no image yet.
LaunchRequest trial_request(const std::string& project, const std::string& name, const ServiceSpec& spec);

struct Trial {
  Version version;  ///< With a new revision.
  images::ImageHandle image;
};

/// It may fail with `image_missing`.
Result<Trial> try_service(Node& node, const ServiceSpec& spec, const LaunchRequest& launch);

}  // namespace berth::node
