#pragma once

#include "core/backends/registry.hpp"
#include "core/model/workload.hpp"

namespace berth {

struct LaunchOrder {
  std::string id;
  WorkloadSpec spec;
  /// The host's copy of the image, or why there is none. A backend that keeps its own images can do without.
  Result<std::pair<ImageRecord, ImageHandle>> image = Error{};
  std::optional<Streams> streams;  ///< Used if the backend can.
};

/// All that is needed to record an instance and start it. It holds an address, which the caller must release if it
/// does neither.
struct LaunchPlan {
  InstanceRecord record;
  StartRequest request;
  ImageHandle image;
};

/// Takes a workload through the gates before its start: backend, image, features, address, preflight. A missing image
/// is the only Status::not_found. Call it on the loop's thread.
void plan_launch(Registry& registry, Network& network, LaunchOrder order, std::function<void(Result<LaunchPlan>)> done);

}  // namespace berth
