// SPDX-License-Identifier: Apache-2.0
// The scheduler: nodes and a request in, a ranked decision out. It has no clock, socket or side effect.
#pragma once

#include "core/model/node_info.hpp"
#include "core/policy/placement/backend_choice.hpp"
#include "core/policy/placement/kinds.hpp"

namespace berth::policy {

/// A node, as the scheduler sees it for one request.
struct Candidate {
  std::string id;
  Tier tier = Tier::discovered;
  const NodeInfo* info = nullptr;
  std::string silence;  ///< Why it does not count as alive, if it does not.
  bool fresh = true;    ///< Its info is within its lifetime.
  bool draining = false;
  Resources placed;     ///< What the controller has put there, in flight or not.
  int placements = 0;   ///< How many those are.
  int copies = 0;       ///< Of this work.
  ServicePorts ports;   ///< Those that other placed services publish there.
  std::string blocker;  ///< Any other reason against it, which may pass.
};

struct ScheduleRequest {
  std::string kind;
  std::string project;
  std::string name;
  BackendRequirements requirements;
  PlacementConstraints constraints;
  Resources resources;
  ServicePorts ports;
  bool host_network = false;
  bool has_bind = false;
  int max_per_node = 0;
  std::string digest;
  Strings signers;
  std::string revocation;  ///< Why the image must not run, if it must not.
  Strings homes;           ///< The nodes that have its volumes, if any has.
  bool together = false;   ///< Its replicas share a volume, so the first one's node is the home of the rest.
  Strings replicas;        ///< One for each to place: the node that it was on, or nothing.
  bool returning = false;  ///< They have containers on those nodes, so they go back if they can.
};

struct Assessment {
  std::string node;
  std::string backend;
  std::optional<int64_t> score;  ///< Only if there is no reason against it.
  Strings reasons;
  bool lasting = false;  ///< One of them will not pass with time.
  bool crowded = false;  ///< All of them come from other work being there.

  void fields(auto& field) { BERTH_FIELDS(field.always, node, backend, score, reasons); }
};

struct Choice {
  std::string node;
  std::string backend;
};

struct Decision {
  std::vector<Assessment> ranking;  ///< Before any replica is placed. The best comes first, and ties go by id.
  std::vector<Choice> choices;      ///< For the request's replicas in turn, as far as they can be placed.
  /// Why the next could not be. It is Status::invalid if waiting cannot help, and otherwise Status::unavailable.
  std::optional<Error> refusal;
  bool crowded = false;  ///< It would fit somewhere if other work made way.
};

/// Takes time in proportion to the candidates, plus the replicas times the logarithm of that.
Decision decide(std::span<const Candidate> candidates, const ScheduleRequest& request, const TrustConfig& trust,
                const KindRegistry& kinds);

/// How many more copies an eligible candidate can take before it has to be examined again.
int64_t sure_room_on(const Candidate& candidate, const ScheduleRequest& request);

/// For a node that only takes work which is pinned to it: the constraints and the trust rules, with no score.
Assessment examine_candidate(const Candidate& candidate, const ScheduleRequest& request, const TrustConfig& trust);

}  // namespace berth::policy
