// SPDX-License-Identifier: Apache-2.0
// The rows of `berth ps`, and how near each service is to what was asked for.
#pragma once

#include "core/model/cluster.hpp"
#include "core/policy/resources/catalog.hpp"
#include "core/policy/services/service.hpp"

namespace berth::policy {

/// By a replica's address, a port of the node that it was refused.
using RefusedPorts = std::map<std::string, uint16_t>;

/// What a node knows besides its services.
struct NodeView {
  std::string id;
  int64_t now_ms = 0;
  RefusedPorts refused;
};

ServiceStatus status_of(const Service& service, const NodeView& node);
/// One for each assignment, but none for one that is unloaded and has no instance left.
std::vector<AssignmentReport> reports_of(const Service& service, const NodeView& node);

/// A service that another needs to complete is not settled while it runs.
void await_completions(std::vector<ServiceStatus>& statuses, const ServiceRecords& records);

/// A placement, with what its controller knows of its node.
struct PlacementView {
  const Placement* placement = nullptr;
  bool tried = false;
  bool answering = false;
  bool lost = false;
  std::optional<std::string> reason_to_stay;  ///< On a lost node.
  std::string objection;                      ///< What the node last said against a change to it.
};

/// At a controller, from what the nodes last reported. The placements are oldest first.
ServiceStatus status_of(const Service& service, const std::vector<PlacementView>& placements);

}  // namespace berth::policy
