// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/controller/state.hpp"

namespace berth::controller {

/// What stands in each service's way. It is found out again after a restart.
class Blockers {
 public:
  struct Refusal {
    Error error;
    int count = 0;
    int64_t until_ms = 0;
  };
  struct OfService {
    std::map<std::string, Refusal> refusals;  ///< By node.
    std::optional<Error> obstacle;
    std::string blocked_by;
    std::set<std::string> audited;  ///< The obstacles that are in the audit log already.
    bool updating = false;
    bool crowded = false;
  };

  explicit Blockers(ClusterState& state) : state_(state) {}

  OfService& of(const std::string& key) { return services_[key]; }
  /// So that it is tried again at once.
  void clear(const std::string& key) { services_.erase(key); }
  void forget_removed_services();

  /// Inside a transaction.
  void note_obstacle(const ServiceRecord& record, const Error& obstacle);
  /// The service is then kept off that node for a while.
  void note_refusal(const Placement& placement, const Error& refusal);
  /// By node, those that still count.
  StringMap recent_refusals(const std::string& key);

 private:
  ClusterState& state_;
  std::map<std::string, OfService> services_;
};

}  // namespace berth::controller
