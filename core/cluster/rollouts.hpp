#pragma once

#include "core/cluster/dispatch.hpp"
#include "core/cluster/orders.hpp"
#include "core/node/revision.hpp"

namespace berth {

/// An image, as far as placing it goes.
struct ImageTraits {
  ImageId id;
  std::string platform;  ///< Empty if it names none.
  ImageConfig config;
};
/// By service. One that is absent has no image here.
using ServiceImages = std::map<std::string, ImageTraits>;

/// A controller's services. The planner is a node's own, and is shown each placement as if it were an instance that
/// never needs restarting. Its steps become decisions.
class Rollouts : public PlacementOwner {
 public:
  Rollouts(ClusterState& state, Targets& targets, Dispatch& dispatch)
      : state_(state), targets_(targets), dispatch_(dispatch) {}

  // What users ask for, in rollout_requests.cpp.
  /// Checks everything, and then changes all of the services or none.
  Result<DeploymentReport> deploy(const Deployment& asked, const ServiceImages& images);
  /// With no name, the whole project. Returns their keys.
  Result<Strings> remove(const std::string& project, const std::string& name);
  /// Fails if that has to wait for a node that does not answer.
  [[nodiscard]] Result<bool> are_removed(const Strings& keys) const;
  Result<> command(Command what, const std::string& key, std::optional<int> replica);

  /// From what was last heard. An empty project means all.
  [[nodiscard]] std::vector<ServiceStatus> statuses(const std::string& project) const;

  /// Inside a transaction.
  void reconcile();

  bool fill_request(const Placement& placement, PlaceRequest& request) override;
  std::optional<ServicePolicy> policy_for(const Placement& placement) override;
  void came_to_nothing(const Placement& placement, const std::optional<Error>& refusal) override;

 private:
  using Group = std::vector<const Placement*>;  ///< A service's, oldest first.
  using Groups = std::map<std::string, Group>;

  struct Refusal {
    Error error;
    int count = 0;
    int64_t until_ms = 0;
  };
  /// What stands in a service's way. It is found out again after a restart.
  struct Hindrances {
    std::map<std::string, Refusal> refusals;  ///< By node.
    std::optional<Error> obstacle;
    std::string blocked_by;
    std::set<std::string> chained;  ///< The obstacles that are in the chain already.
    bool updating = false;
    bool crowded = false;
  };

  [[nodiscard]] Groups groups() const;
  /// As the planner is to see it: without the placements that are leaving.
  [[nodiscard]] Service view_of(const ServiceRecord& record, const Group& group) const;
  [[nodiscard]] Surroundings surroundings_of(const ServiceRecord& record, const Groups& all) const;
  void reconcile(const ServiceRecord& record, const Groups& all);
  void take(const ServiceRecord& record, const Group& group, const Step& step);
  /// A replica that a node had before this controller knew of it has anonymous volumes by another tag.
  void learn_volume_tag(const ServiceRecord& record, const Placement& placement);
  bool adopt(const ServiceRecord& record, const Group& group);
  void hinder(const ServiceRecord& record, const Error& obstacle);

  // Where replicas go, in rollout_placing.cpp.
  [[nodiscard]] Result<Order> order_for(const ServiceRecord& record, const Version& version, int replica) const;
  [[nodiscard]] Placement placement_for(const ServiceRecord& record, const Version& version, int replica) const;
  /// Fails if the next replica to be updated would lack room even once its old copy had stopped.
  [[nodiscard]] Result<> check_room_for_update(const ServiceRecord& record, const Group& group) const;
  [[nodiscard]] StringMap refusals_of(const std::string& key) const;
  void launch(const ServiceRecord& record, const Group& group, std::span<const Step> steps);
  void place(const ServiceRecord& record, const Group& slot, const Step& step, const Choice& choice);
  void cannot_place(const ServiceRecord& record, const std::string& revision, const Decision& decision);

  // When they leave, in rollout_moves.cpp.
  /// Why it stays on its lost or drained node, if it must.
  [[nodiscard]] std::optional<std::string> reason_to_stay(const ServiceRecord& record,
                                                          const Placement& placement) const;
  [[nodiscard]] bool is_leaving(const ServiceRecord& record, const Placement& placement) const;
  [[nodiscard]] int recent_reschedules(const Placement& placement) const;
  void see_off(const ServiceRecord& record, const Group& group);

  /// Has those that have ended start again. Returns whether there were any.
  bool revive(const Group& group);
  Result<> revise(const Deployment& deployment, const std::string& name, const ImageTraits* image,
                  DeploymentReport& report);
  Result<> try_out(const Deployment& deployment, const std::string& name, DeploymentReport& report);
  void begin_removal(const std::string& key);
  Result<> carry_out(Command what, const std::string& key, std::optional<int> replica);

  [[nodiscard]] ServiceStatus status_of(const ServiceRecord& record, const Group& group) const;
  [[nodiscard]] std::pair<ReplicaStatus, Rollout> row_of(const ServiceRecord& record, const Placement& placement) const;

  ClusterState& state_;
  Targets& targets_;
  Dispatch& dispatch_;
  std::map<std::string, Hindrances> hindrances_;
};

/// Null if the record no longer has it.
inline const Version* version_in(const ServiceRecord& record, const std::string& revision) {
  if (record.current.revision == revision) return &record.current;
  return record.previous && record.previous->revision == revision ? &*record.previous : nullptr;
}

/// The service as the target runs it on its own, if it does.
const LocalService* own_service(const Target& target, const ServiceRecord& record);

}  // namespace berth
