// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <deque>
#include <set>

#include "core/controller/nodes/mesh.hpp"
#include "core/model/back_off.hpp"

namespace berth::controller {

/// The call did not reach its node, which has therefore refused nothing.
inline constexpr Cause never_sent{"never_sent"};

/// Whether trying again soon could help.
inline bool may_pass(const Error& refusal) {
  return is_outage(refusal) || refusal.status == Status::cancelled || refusal.status == Status::not_found;
}

/// Those whose decisions are dispatched.
class PlacementOwner {
 public:
  virtual ~PlacementOwner() = default;
  /// Fills in the work. Returns false if that is no longer known.
  virtual bool fill_request(const Placement& placement, rpc::PlaceRequest& request) = 0;
  virtual std::optional<ServicePolicy> policy_for(const Placement& /*placement*/) { return std::nullopt; }
  /// Nothing of it exists on its node, which may have refused it. Inside the transaction that erases it.
  virtual void came_to_nothing(const Placement& placement, const std::optional<Error>& refusal) = 0;
};

/// Brings each node to its placements. A decision is sent once. If its answer does not come, the node is asked what
/// became of it, for as long as that takes.
class Dispatch {
 public:
  Dispatch(ClusterState& state, NodeMonitor& nodes, const Mesh& mesh) : state_(state), nodes_(nodes), mesh_(mesh) {}
  void set_owners(PlacementOwner& services, PlacementOwner& jobs);

  // Inside a transaction.
  /// Gives it an id, stores and audits it, and has it sent.
  const Placement& decide(Placement placement, const std::string& detail);
  /// Likewise for the replicas of a service that their node runs as its own.
  void decide_adoption(std::vector<Placement> placements, const std::string& fingerprint);
  /// Returns the reports that are not of a placement on that node.
  std::vector<AssignmentReport> take_inventory(const std::string& node, std::vector<AssignmentReport> inventory);
  /// Erases it, and tells its owner.
  void give_up(const std::string& decision, const std::string& event, const std::string& detail,
               const std::optional<Error>& refusal = {});

  /// Makes the calls that are due. Outside a transaction.
  void pump();
  /// What its node last said against a change to it, if anything.
  [[nodiscard]] std::string objection(const std::string& decision) const;

 private:
  struct DeliveryState {
    bool unsent = false;  ///< This very process decided it, and has not sent it.
    bool busy = false;
    bool listed = false;     ///< It has been in its node's inventory.
    bool missing = false;    ///< And is not in the latest.
    int64_t overdue_ms = 0;  ///< When to ask after one that its node took and has never listed.
    int64_t acknowledged = 0;
    int64_t not_before_ms = 0;
    std::string objection;
  };
  enum class PendingCall { none, place, ask_status, direct };
  struct PlacementBatch {
    std::string node;
    std::vector<rpc::PlaceRequest> requests;
    size_t room = 0;
  };
  using NodeAndDigest = std::pair<std::string, std::string>;
  using Heard = std::function<Result<>(const Placement&, const rpc::Answer&)>;

  PlacementOwner& owner_of(const Placement& placement) { return placement.is_job() ? *jobs_ : *services_; }
  Placement& record(Placement placement);
  [[nodiscard]] Assignment assignment_for(const Placement& placement) const;
  void take_up_backlog(const std::string& node);
  [[nodiscard]] PendingCall pending_call(const Placement& placement, const DeliveryState& delivery) const;
  void advance(const Placement& placement, Strings& abandoned);
  void add_to_batch(const Placement& placement, rpc::PlaceRequest request);
  void send_batches();
  void send_batch(PlacementBatch batch);
  bool has_image(const Placement& placement);
  void send(const Strings& decisions, rpc::NodeCall call, const Heard& heard);
  Result<> take_placed(const Placement& placement, const rpc::Answer& answer);
  Result<> take_delivery_status(const Placement& placement, const rpc::Answer& answer);
  void send_directive(const Placement& placement);

  ClusterState& state_;
  NodeMonitor& nodes_;
  const Mesh& mesh_;
  PlacementOwner* services_ = nullptr;
  PlacementOwner* jobs_ = nullptr;
  std::map<std::string, DeliveryState> deliveries_;
  std::map<std::string, int> calls_;                        ///< Outstanding, by node.
  std::map<std::string, std::deque<std::string>> backlog_;  ///< By node, the decisions that wait for a free call.
  std::map<std::string, PlacementBatch> batches_;           ///< Those that are being filled.
  std::map<NodeAndDigest, int64_t> fetching_;               ///< When each began.
  std::set<NodeAndDigest> fetched_;                         ///< Until the node's next inventory.
  /// By node and digest, the images that a node turned out to lack, and whether it has fetched each one since.
  std::map<NodeAndDigest, bool> missed_;
};

}  // namespace berth::controller
