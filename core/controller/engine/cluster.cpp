// SPDX-License-Identifier: Apache-2.0
#include "core/controller/engine/controller_engine.hpp"

namespace berth::controller {
namespace {

class Cluster : public engine::ClusterApi, ControllerAccess {
 public:
  explicit Cluster(const ControllerAccess& access) : ControllerAccess(access) {}

  Result<std::string> add_node(PeerConfig peer) override {
    peer.address = BERTH_TRY(parse_peer_address(peer.address));
    if (!peer.key.empty()) BERTH_TRY(check_public_key(peer.key));
    return controller.await<Result<std::string>>([&, actor = engine::ActingFor::actor()](const auto& done) {
      plane().state.as(actor, [&] {
        plane().registry.add(peer, done);
        return true;
      });
    });
  }

  Result<std::string> change_node(const std::string& name, const NodeChange& change) override {
    return order([&]() -> Result<std::string> {
      std::string id = BERTH_TRY(plane().registry.find(name))->id;
      if (change.tier) BERTH_TRY(plane().registry.set_tier(id, *change.tier));
      if (change.draining) BERTH_TRY(plane().registry.drain(id, *change.draining));
      return id;
    });
  }

  Result<> remove_node(const std::string& name, bool force) override {
    return order([&]() -> Result<> {
      const std::string id = BERTH_TRY(plane().registry.find(name))->id;
      if (controller.embedded_node(id) == nullptr) return plane().remove_node(id, force);
      return fail(Status::conflict, "take ", id, " out of the controller's file first");
    });
  }

  void refresh_nodes() override { refresh(); }

  Result<size_t> sweep_node(const std::string& name) override {
    return order([&]() -> Result<size_t> { return plane().sweep(BERTH_TRY(plane().registry.find(name))->id); });
  }

  Result<RawJson> administer_node(const std::string& name, rpc::AdminAction action) override {
    trust::AuditEvent event{.event = cat("node.", name_of(action))};
    const std::string decision = BERTH_TRY(order([&]() -> Result<std::string> {
      const NodeRecord* node = BERTH_TRY(plane().registry.find(name));
      if (node->origin == Origin::agentless)
        return invalid(node->id, " is agentless, so it has no daemon to administer");
      event.node = node->id;
      return action == rpc::AdminAction::status ? "" : plane().record(event);
    }));
    const rpc::NodeCall call{rpc::methods::admin, decision, to_json(rpc::AdminRequest{action})};
    return RawJson{BERTH_TRY(controller.call_node(event.node, call)).text()};
  }

  Result<std::vector<trust::AuditEntry>> audit_entries(std::optional<int64_t> from, int64_t limit) override {
    const int64_t last = controller.ask([&] { return plane().state.head().index; });
    return plane().state.audit_log.entries(from.value_or(last - limit + 1), limit);
  }

  Result<trust::ChainVerdict> verify_audit(int64_t since) override {
    refresh();
    const auto heads = controller.ask([&] { return plane().nodes.heads(); });
    return plane().state.audit_log.verify(plane().state.env.controller_keys, heads, since);
  }
};

}  // namespace

std::unique_ptr<engine::ClusterApi> make_cluster_api(const ControllerAccess& access) {
  return std::make_unique<Cluster>(access);
}

}  // namespace berth::controller
