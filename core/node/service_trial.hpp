// Takes a service through every gate of a start, starting nothing. It blocks, so it is not for the loop's thread.
#pragma once

#include "core/node/node.hpp"

namespace berth {

/// For replica 1, with no image yet.
LaunchOrder trial_order(const std::string& project, const std::string& name, const ServiceSpec& spec);

struct Trial {
  Version version;  ///< With a new revision.
  ImageHandle image;
};

/// A missing image is the only Status::not_found.
Result<Trial> try_service(Node& node, const ServiceSpec& spec, const LaunchOrder& order);

}  // namespace berth
