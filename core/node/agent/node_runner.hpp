// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/node/agent/agent.hpp"
#include "core/node/agent/volume_inventory.hpp"
#include "core/node/client_streams.hpp"

namespace berth::node {

/// Runs assignments on a real node. Use it on the loop's thread.
class NodeRunner : public AssignmentRunner {
 public:
  /// `changed` is called when the node's info may have.
  NodeRunner(Node& node, const std::function<void()>& changed) : node_(node), volumes_(node, changed) {}
  Result<> recover();

  NodeInfo info() override;
  std::vector<AssignmentReport> inventory() override;
  void begin(rpc::PlaceRequest request, std::function<void(Result<Assignment>)> done) override;
  Result<std::vector<Assignment>> adopt(rpc::AdoptRequest request) override;
  Result<> vet(Assignment& changed) override;
  void follow(const Assignment& changed) override;
  void drop(const Assignment& unloaded) override;
  Result<> revoke(const Strings& subjects) override;
  void remove_strays(const std::function<void(Result<size_t>)>& done) override {
    node_.parts().strays.remove_all(done);
  }
  Result<> take_view(dns::MeshView view) override { return node_.network_sync().take_view(std::move(view)); }

  [[nodiscard]] bool has_job(const std::string& id) const { return jobs_.contains(id); }
  VolumeInventory& volumes() { return volumes_; }
  /// Null unless a job's streams were kept for its client, and have not been taken.
  std::shared_ptr<ClientStreams> take_streams(const std::string& job);

 private:
  using Done = std::function<void(Result<Assignment>)>;
  struct KeptStreams {
    std::shared_ptr<ClientStreams> streams;
    EventLoop::Ticket expiry;
  };

  [[nodiscard]] bool offers(const std::string& backend) const;
  Result<> check(const rpc::PlaceRequest& request);
  Result<> permit(const Assignment& assignment);
  void begin_service(Assignment assignment, const Done& done);
  void record_beside_others(Assignment assignment, const Done& done);
  Result<Assignment> record(Assignment assignment);
  Result<> begin_job(rpc::PlaceRequest request, const Done& done);
  void expire_streams(const std::string& job);

  Node& node_;
  VolumeInventory volumes_;
  std::map<std::string, Assignment> jobs_;
  std::map<std::string, KeptStreams> kept_streams_;
  /// By the version that is on trial, the other replicas of it that have come meanwhile.
  std::map<std::string, std::vector<std::pair<Assignment, Done>>> awaiting_trial_;
  WorkerPool trials_{8};
};

}  // namespace berth::node
