// SPDX-License-Identifier: Apache-2.0
#include "core/node/engine/node_engine.hpp"

#include <thread>

#include "core/base/log.hpp"
#include "core/model/syntax/platform.hpp"

namespace berth::node {
namespace {

using namespace std::chrono_literals;

class NodeSystem : public engine::SystemApi, NodeAccess {
 public:
  explicit NodeSystem(NodeAccess access) : NodeAccess(access) {}

  std::vector<BackendStatus> backends() override {
    return node.ask([this] { return node.registry().statuses(); });
  }

  std::vector<NodeStatus> nodes() override {
    NodeStatus self{.key = node.identity().key(), .platform = node_platform(), .version = BERTH_VERSION};
    if (node.config().listen) self.address = node.config().listen->text();
    return node.ask([&] {
      static_cast<NodeName&>(self) = node.name();
      self.capacity = node.services().capacity();
      for (const InstanceRecord* instance : node.instances().unended()) self.use = self.use + instance->resources;
      for (const BackendStatus& backend : node.registry().statuses()) {
        if (backend.state == BackendState::ready) self.backends.push_back(backend.name);
      }
      self.strays = node.parts().strays.list();
      return std::vector{self};
    });
  }

  Result<size_t> remove_strays(const std::string& name) override {
    return node.await<Result<size_t>>([&](const auto& done) {
      if (!selects(name, node.name())) return done(invalid("this is node ", node.id(), ", not ", quote(name)));
      node.parts().strays.remove_all(done);
    });
  }

  Result<> with_catalog(const trust::AuditEvent& /*event*/, const CatalogEdit& edit) override {
    return node.ask([&]() -> Result<> {
      policy::Catalog next = node.catalog();
      BERTH_TRY(edit(next, node.services().records()));
      if (next == node.catalog()) return {};
      return node.change_catalog(std::move(next), std::bind_front(&store::Store::commit, &node.parts().store));
    });
  }

  Result<bool> any_is_going(const Strings& instances) override {
    return node.ask([&]() -> Result<bool> {
      bool any = false;
      for (const std::string& id : instances) any = BERTH_TRY(node.instances().is_going(id)) || any;
      return any;
    });
  }

  void let_removals_finish() override {
    const Deadline deadline = Deadline::in(2s);
    while (node.ask([this] { return node.removals(); }) > 0 && !deadline.passed()) std::this_thread::sleep_for(2ms);
  }
};

class NodeImages : public engine::ImageApi, NodeAccess {
 public:
  NodeImages(engine::Engine& engine, NodeAccess access) : engine::ImageApi(engine), NodeAccess(access) {}

 private:
  Strings platforms(const std::string& backend) override {
    return node.ask([&] {
      Strings named;
      Strings all;
      if (!backend.empty()) policy::add_platforms(named, node.registry().statuses(), backend);
      policy::add_platforms(all, node.registry().statuses());
      std::erase_if(all, [&named](const std::string& platform) { return contains(named, platform); });
      all.insert(all.begin(), named.begin(), named.end());
      return all.empty() ? Strings{node_platform()} : all;
    });
  }

  void await_backends() override { node.await_probes(); }

  Result<std::optional<ImageId>> pull_in_backend(const PullRequest& request) override {
    // An image in the node's store would run in place of the backend's.
    if (!request.use || node.images().find(request.name)) return std::nullopt;
    const auto backend = node.choose_backend({request.use->backend, request.use->isolation, {}, request.platform});
    if (!backend || !contains(backend->operations, operations::prepare.name)) return std::nullopt;
    const ImageName name = BERTH_TRY(ImageName::parse(request.name));
    PrepareRequest prepare{.name = name.full(), .pull = true};
    if (const auto found = request.credentials.find(registry_key(name.registry)); found != request.credentials.end())
      prepare.credentials = found->second;
    const auto reply = node.call_backend(backend->name, operations::prepare, " " + name.full(), prepare, prepare_time);
    if (!reply && reply.error().status == Status::unsupported) return std::nullopt;
    if (!reply) return reply.error().within("cannot pull ", name.familiar());
    log::info("backend ", backend->name, " pulled ", name.full(), " as ", reply->digest);
    return ImageId{name.full(), reply->digest};
  }

  Result<> note(const trust::AuditEvent& /*event*/) override {
    node.loop().post([this] { member.agent().changed(); });
    return {};
  }

  Result<> store_revocation(const std::string& subject) override {
    return node.ask([&] { return member.runner().revoke({subject}); });
  }
};

}  // namespace

std::unique_ptr<engine::Engine> make_node_engine(Node& node, ClusterMember& member) {
  const NodeParts& parts = node.parts();
  auto engine = std::make_unique<engine::Engine>(node.config(), node.identity(), parts.images, parts.trust,
                                                 parts.events, parts.store);
  const NodeAccess access{node, member};
  engine->system = std::make_unique<NodeSystem>(access);
  engine->images = std::make_unique<NodeImages>(*engine, access);
  engine->builds = make_build_api(*engine, node);
  engine->services = make_service_api(*engine, access);
  engine->replicas = make_replica_api(*engine, access);
  engine->jobs = make_job_api(*engine, access);
  engine->volumes = make_volume_api(*engine, access);
  engine->containers = make_container_api(*engine, node);
  engine->container_files = make_container_files_api(node);
  engine->container_streams = make_container_streams_api(node);
  return engine;
}

Result<Json> administer(engine::Engine& engine, Node& node, ClusterMember& member, rpc::AdminAction action,
                        const std::function<Result<NodeConfig>()>& reread) {
  if (action == rpc::AdminAction::prune) {
    const images::Pruned pruned = BERTH_TRY(engine.images->prune(true));
    node.loop().post([&member] { member.agent().changed(); });
    return to_json(pruned);
  }
  if (action == rpc::AdminAction::reload) {
    const NodeConfig config = BERTH_TRY(reread());
    log::set_level(config.log_level);
    engine.trust.configure(config.trust);
    node.ask([&] {
      member.set_controllers(config.cluster.controllers);
      node.name().labels = config.labels;
      member.agent().changed();
      return true;
    });
    log::info("reloaded labels, trust, cluster.controllers and log_level; other keys take a restart");
  }
  Json status = to_json(engine.system->nodes().front());
  status.put("backends", to_json(engine.system->backends()));
  status.put("instances", node.ask([&node] { return node.instances().unended().size(); }));
  status.put("images", engine.image_store.list().size());
  return status;
}

}  // namespace berth::node
