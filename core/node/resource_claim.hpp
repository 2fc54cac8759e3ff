#pragma once

#include "core/node/node.hpp"
#include "core/node/resolution.hpp"

namespace berth {

/// The networks and volumes of one apply on a node, from before its services are tried until they are stored.
class ResourceClaim {
 public:
  ResourceClaim(Node& node, const Deployment& asked) : node_(node), asked_(asked) {}

  /// It blocks, so it is not for the loop's thread.
  Result<> resolve();
  /// The reference is good from the start, and what it refers to once resolve() has succeeded.
  [[nodiscard]] const Deployment& deployment() const { return resolution_.deployment; }
  [[nodiscard]] const Strings& warnings() const { return resolution_.warnings; }

  /// On the loop's thread. `store` must commit these changes together with the services.
  Result<> commit(const std::function<Result<>(Changes)>& store);
  /// Whether commit() failed because another request has changed what the names mean.
  [[nodiscard]] bool overtaken() const { return overtaken_; }

 private:
  Result<Resolution> resolve_now();

  Node& node_;
  const Deployment& asked_;
  Strings held_;
  Resolution resolution_;
  bool overtaken_ = false;
};

/// On the loop's thread.
ServiceRecords service_records(Node& node);

}  // namespace berth
