// SPDX-License-Identifier: Apache-2.0
// A node builds, and the controller stands between it and the client. It gives the node the base images, and then
// takes the result into its own store, from where any node gets it.
#include "core/build/context/conversation.hpp"
#include "core/controller/engine/controller_engine.hpp"
#include "core/engine/departure.hpp"
#include "core/model/protocol/error_codes.hpp"
#include "core/policy/placement/builders.hpp"
#include "core/rpc/image_transfer.hpp"

namespace berth::controller {
namespace {

/// What a node has built, for as long as it keeps the connection open.
class BuiltOnNode : public images::ImageSource {
 public:
  BuiltOnNode(NodeResponse response, std::unique_ptr<images::ImageSource> source)
      : response_(std::move(response)), source_(std::move(source)) {}

  Result<std::string> root() override { return source_->root(); }
  Result<std::unique_ptr<Reader>> open_blob(const images::Descriptor& blob) override {
    return source_->open_blob(blob);
  }
  [[nodiscard]] bool can_be_fetched_again() const override { return false; }

 private:
  NodeResponse response_;
  std::unique_ptr<images::ImageSource> source_;
};

class ControllerBuilds : public engine::BuildApi, ControllerAccess {
 public:
  ControllerBuilds(engine::Engine& engine, const ControllerAccess& access)
      : engine::BuildApi(engine), ControllerAccess(access) {}

  Result<BuildCacheUse> cache_use() override { return on_every_node("GET", {}, {}); }

  Result<BuildCacheUse> prune_cache(int64_t before_ms, int64_t kept_bytes) override {
    const std::string decision = BERTH_TRY(audit({.event = "build.prune"}));
    const int64_t unused_ms = std::max<int64_t>(now_ms() - std::min(before_ms, now_ms()), 0);
    return on_every_node("DELETE", {{"unused_for_ms", cat(unused_ms)}, {"keep_bytes", cat(kept_bytes)}}, decision);
  }

 private:
  /// Those that answer. On the loop's thread.
  [[nodiscard]] std::vector<NodeRecord> reachable_nodes() const {
    std::vector<NodeRecord> nodes;
    for (const auto& [id, node] : plane().state.nodes.all())
      if (node.info && plane().nodes.silence_of(id).empty() && controller.embedded_node(id) == nullptr)
        nodes.push_back(node);
    return nodes;
  }

  Result<BuildCacheUse> on_every_node(const std::string& method, const Query& query, const std::string& decision) {
    await_node_info();
    BuildCacheUse sum;
    for (const NodeRecord& node : controller.ask([this] { return reachable_nodes(); })) {
      const auto response = node_client->open(
          engine::Caller{}, {node.id, method, "/api/builds/cache", query, false, {}, nullptr, decision});
      const auto reply = response ? response->json() : response.error();
      if (!reply && reply.error().status == Status::not_found) continue;  // It is too old to build.
      const auto use = BERTH_TRY(from_json<BuildCacheUse>(BERTH_TRY(Result<Json>(reply).within("node ", node.id))));
      sum = {sum.entries + use.entries, sum.bytes + use.bytes};
    }
    return sum;
  }

  Result<NodeResponse> begin(const engine::BuildOrder& order) {
    await_node_info();
    const policy::BuilderChoice builder =
        BERTH_TRY(policy::choose_builder(controller.ask([this] { return reachable_nodes(); }), order.request));
    BuildRequest request = order.request;
    request.backend = builder.backend;
    NodeRequest asked{builder.node, "POST", "/api/builds", {{"project", order.project}}, true, to_json(request).text()};
    if (!request.only_check)
      asked.decision = BERTH_TRY(
          audit({.event = "build", .project = order.project, .subject = join(request.tags), .node = builder.node}));
    NodeResponse response = BERTH_TRY(node_client->open(order.client.caller, asked));
    BERTH_TRY(response.check_stream().within("node ", builder.node));
    return response;
  }

  [[nodiscard]] Json describe_base(const Result<images::ImageHandle>& base) const {
    if (!base)
      return Json::object(
          {{"error", Json::object({{"code", code_of(base.error().status)}, {"message", base.error().message}})}});
    const std::string& digest = (*base)->manifest.digest;
    return Json::object({{"digest", digest}, {"signatures", to_json(engine_.trust.signatures(digest))}});
  }

  Result<build::Built> make(engine::BuildOrder& order, const build::FindBase& find_base) override {
    NodeResponse response = BERTH_TRY(begin(order));
    Connection& node = *response.connection;
    const Flag left = BERTH_TRY(Flag::create());
    const engine::DepartureWatch watch(order.client, left);
    node.set_deadline({.cancel_fd = left.fd()});
    Result<images::ImageHandle> base = Error{};
    std::map<int, int> steps;  // The controller's pulls are steps too, so the node's get other numbers.
    const auto hear = [&](BuildProgress progress) {
      if (progress.state == StepState::started) steps[progress.step] = ++order.requester.steps;
      progress.step = steps[progress.step];
      return order.requester.tell(progress);
    };
    const auto answer = [&](const BuildQuestion& question, const PieceSink& send) -> Result<> {
      if (question.wants == Asked::credentials) return invalid("a node has no need of a registry's credentials");
      if (question.wants == Asked::image)
        return send(describe_base(base = find_base(question.name, question.platform)).text());
      return order.requester.ask(question, [&send](Reader& reply) { return reply.drain(send); });
    };
    const auto send_blob = [&](const std::string& digest) {
      return rpc::send_blob(node, engine_.image_store.content(), base ? (*base)->manifest.digest : "", digest);
    };
    const BuildResult result = BERTH_TRY(build::follow_build(node, {hear, answer, send_blob}));
    node.set_deadline({});
    if (order.request.only_check) return build::Built{result.source};
    auto source = BERTH_TRY(rpc::source_over(node, result.digest));
    return build::Built{result.source, std::make_unique<BuiltOnNode>(std::move(response), std::move(source))};
  }
};

}  // namespace

std::unique_ptr<engine::BuildApi> make_build_api(engine::Engine& engine, const ControllerAccess& access) {
  return std::make_unique<ControllerBuilds>(engine, access);
}

}  // namespace berth::controller
