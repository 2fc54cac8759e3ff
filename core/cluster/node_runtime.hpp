#pragma once

#include "core/cluster/agent.hpp"
#include "core/cluster/volume_census.hpp"
#include "core/node/attachment.hpp"
#include "support/worker_pool.hpp"

namespace berth {

/// Runs assignments on a real node. Use it on the loop's thread.
class NodeRuntime : public Runtime {
 public:
  /// `changed` is called when the facts may have.
  NodeRuntime(Node& node, const std::function<void()>& changed) : node_(node), volumes_(node, changed) {}
  Result<> recover();

  Facts facts() override;
  std::vector<AssignmentReport> inventory() override;
  void begin(PlaceRequest request, std::function<void(Result<Assignment>)> done) override;
  Result<std::vector<Assignment>> adopt(AdoptRequest request) override;
  Result<> vet(Assignment& changed) override;
  void follow(const Assignment& changed) override;
  void drop(const Assignment& unloaded) override;
  Result<> revoke(const Strings& subjects) override;
  Result<> take_view(MeshView view) override { return node_.services().take_view(std::move(view)); }

  [[nodiscard]] bool has_job(const std::string& id) const { return jobs_.contains(id); }
  VolumeCensus& volumes() { return volumes_; }
  /// Null unless a job's streams were kept for its client, and have not been taken.
  std::shared_ptr<ClientStreams> take_streams(const std::string& job);

 private:
  using Done = std::function<void(Result<Assignment>)>;
  struct KeptStreams {
    std::shared_ptr<ClientStreams> streams;
    EventLoop::Ticket expiry;
  };

  [[nodiscard]] bool offers(const std::string& backend) const;
  Result<> check(const PlaceRequest& request);
  Result<> permit(const Assignment& assignment);
  void begin_service(Assignment assignment, const Done& done);
  void record_beside_others(Assignment assignment, const Done& done);
  Result<Assignment> record(Assignment assignment);
  Result<> begin_job(PlaceRequest request, const Done& done);
  void expire_streams(const std::string& job);

  Node& node_;
  VolumeCensus volumes_;
  std::map<std::string, Assignment> jobs_;
  std::map<std::string, KeptStreams> kept_streams_;
  /// By the version that is on trial, the other replicas of it that have come meanwhile.
  std::map<std::string, std::vector<std::pair<Assignment, Done>>> awaiting_trial_;
  WorkerPool trials_{8};
};

}  // namespace berth
