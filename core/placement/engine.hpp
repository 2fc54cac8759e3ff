// The placement engine: facts and an order in, a ranked decision out. It has no clock, socket or side effect.
#pragma once

#include "core/backends/admission.hpp"
#include "core/model/facts.hpp"
#include "core/placement/kinds.hpp"
#include "core/trust/gate.hpp"

namespace berth {

/// A target, as the engine sees it for one order.
struct Site {
  std::string id;
  Tier tier = Tier::discovered;
  const Facts* facts = nullptr;
  std::string silence;  ///< Why it does not count as alive, if it does not.
  bool fresh = true;    ///< Its facts are within their lifetime.
  bool draining = false;
  Demand placed;            ///< What the controller has put there, in flight or not.
  int placements = 0;       ///< How many those are.
  int copies = 0;           ///< Of this work.
  std::vector<Port> ports;  ///< Those that other placed services publish there.
  std::string hindrance;    ///< Any other reason against it, which may pass.
};

struct Order {
  std::string kind;
  std::string project;
  std::string name;
  Wish wish;
  Siting siting;
  Demand demand;
  std::vector<Port> ports;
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

  void fields(auto& field) {
    field.always("node", node);
    field.always("backend", backend);
    field.always("score", score);
    field.always("reasons", reasons);
  }
};

struct Choice {
  std::string node;
  std::string backend;
};

struct Decision {
  std::vector<Assessment> ranking;  ///< Before any replica is placed. The best comes first, and ties go by id.
  std::vector<Choice> choices;      ///< For the order's replicas in turn, as far as they can be placed.
  /// Why the next could not be. It is Status::invalid if waiting cannot help, and otherwise Status::unavailable.
  std::optional<Error> refusal;
  bool crowded = false;  ///< It would fit somewhere if other work made way.
};

/// Takes time in proportion to the sites, plus the replicas times the logarithm of that.
Decision decide(std::span<const Site> sites, const Order& order, const TrustConfig& trust, const KindRegistry& kinds);

/// How many more copies an eligible site can take before it has to be examined again.
int64_t sure_room_on(const Site& site, const Order& order);

/// For a target that only takes work which is pinned to it: the constraints and the gate, with no score.
Assessment examine_site(const Site& site, const Order& order, const TrustConfig& trust);

}  // namespace berth
