// SPDX-License-Identifier: Apache-2.0
// A node's side of the node protocol.
#pragma once

#include <list>
#include <set>

#include "core/base/clock.hpp"
#include "core/dns/mesh_view.hpp"
#include "core/rpc/protocol.hpp"

namespace berth::node {

/// What runs an agent's assignments.
class AssignmentRunner {
 public:
  virtual ~AssignmentRunner() = default;

  virtual NodeInfo info() = 0;
  /// One for each assignment, until it is unloaded and nothing of it is left.
  virtual std::vector<AssignmentReport> inventory() = 0;

  /// Checks the work, stores its assignment, and starts it. After an error none of that was done.
  virtual void begin(rpc::PlaceRequest request, std::function<void(Result<Assignment>)> done) = 0;
  /// Likewise.
  virtual Result<std::vector<Assignment>> adopt(rpc::AdoptRequest request) = 0;
  /// Checks a change to an assignment that is to run, and completes it.
  virtual Result<> vet(Assignment& changed) = 0;
  /// Acts on a change that has been stored.
  virtual void follow(const Assignment& changed) = 0;
  virtual void drop(const Assignment& unloaded) = 0;
  virtual Result<> revoke(const Strings& subjects) = 0;
  virtual void remove_strays(const std::function<void(Result<size_t>)>& done) = 0;
  virtual Result<> take_view(dns::MeshView view) = 0;
};

/// Carries each decision out at most once, and can always say what became of one. Use it on its clock's thread.
class Agent {
 public:
  using Reply = std::function<void(Result<Json>)>;

  Agent(store::Store& store, AssignmentRunner& runner, Clock& clock) : store_(store), runner_(runner), clock_(clock) {}
  Result<> recover();

  /// Fails for a controller that has been succeeded. It comes before each call.
  Result<> check_epoch(int64_t epoch, const std::string& controller);
  /// The epoch of a controller that is not among these keys is forgotten, so that the node can join another cluster.
  void obey_only(const Strings& controllers);
  /// For the methods that need no stream.
  void handle(const rpc::NodeCall& call, const Reply& reply);
  /// The node's info or the inventory may have changed.
  void changed();
  /// Unloads placed services, for a node that has left its cluster. With no name, the whole project's.
  Result<> abandon(const std::string& project, const std::string& name);

 private:
  /// What a node remembers of its controllers.
  struct FencingState {
    static constexpr std::string_view kind = record_kinds::fencing_state;
    int64_t epoch = 0;
    std::string controller;  ///< Whose it is.
    std::optional<trust::ChainLink> head;

    void fields(auto& field) {
      field.required("epoch", epoch);
      BERTH_FIELDS(field.optional, controller, head);
    }
  };
  /// A decision of which the node has said that it produced nothing.
  struct Fence {
    static constexpr std::string_view kind = record_kinds::fence;
    std::string decision;
    int64_t until_ms = 0;

    void fields(auto& field) { BERTH_FIELDS(field.required, decision, until_ms); }
  };
  struct Waiter {
    rpc::DescribeRequest request;
    Reply reply;
    EventLoop::Ticket timer;
  };

  Result<> route(const rpc::NodeCall& call, const Reply& reply);
  void describe(const rpc::DescribeRequest& request, const Reply& reply);
  void answer(std::list<Waiter>::iterator waiter);
  void look_again();
  [[nodiscard]] Result<> check_new(const std::string& decision) const;
  Result<> place(const std::string& decision, rpc::PlaceRequest request, const Reply& reply);
  Result<> place_many(rpc::PlaceManyRequest many, const Reply& reply);
  Result<> adopt(rpc::AdoptRequest request);
  Result<> revoke(const rpc::RevokeRequest& request);
  Result<> direct(const std::string& decision, const rpc::DirectRequest& request);
  Result<rpc::DeliveryStatus> delivery_status(const std::string& decision);

  store::Store& store_;
  AssignmentRunner& runner_;
  Clock& clock_;
  FencingState fencing_;
  std::optional<trust::SignedStanding> standing_;
  std::map<std::string, Assignment> assignments_;
  std::map<std::string, Fence> fences_;
  std::set<std::string> in_flight_;
  std::list<Waiter> waiters_;
  Json info_;
  Json inventory_;
  rpc::Description stamps_;
  bool stale_ = true;
  bool abandoning_ = false;
  int64_t rest_ms_ = 0;  ///< How long the last look took, which is also the pause before the next.
  EventLoop::Ticket look_;
};

}  // namespace berth::node
