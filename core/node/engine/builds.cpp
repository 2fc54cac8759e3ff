// SPDX-License-Identifier: Apache-2.0
#include "core/build/context/conversation.hpp"
#include "core/engine/departure.hpp"
#include "core/model/protocol/error_codes.hpp"
#include "core/node/builds/job_network.hpp"
#include "core/node/builds/step_container.hpp"
#include "core/node/engine/node_engine.hpp"
#include "core/rpc/image_transfer.hpp"

namespace berth::node {
namespace {

class NodeBuilds : public engine::BuildApi, build::StepRunner {
 public:
  NodeBuilds(engine::Engine& engine, Node& node) : engine::BuildApi(engine), node_(node) {}

  Result<> build_for_controller(engine::Client& controller, const std::string& project,
                                const BuildRequest& request) override {
    Connection& connection = controller.connection;
    build::RemoteRequester requester(connection);
    engine::BuildOrder order{controller, project, request, requester};
    const auto built = make(order, std::bind_front(&NodeBuilds::fetch_base, this, std::ref(order)));
    const auto image = built && built->image ? keep(*built->image) : nullptr;
    tidy();
    if (!built || !image) return built ? image.error() : built.error();
    const std::string digest = *image ? (*image)->manifest.digest : "";
    BERTH_TRY(requester.conclude({BuildState::built, digest, built->source}));
    while (const auto frame = BERTH_TRY(read_frame(connection)))
      BERTH_TRY(rpc::send_blob(connection, node_.images().content(), digest, frame->data));
    return {};
  }

  Result<BuildCacheUse> cache_use() override { return node_.build_cache().use(); }

  Result<BuildCacheUse> prune_cache(int64_t before_ms, int64_t kept_bytes) override {
    engine_.system->let_removals_finish();
    return node_.build_cache().prune(before_ms, kept_bytes);
  }

 private:
  Result<build::Built> make(engine::BuildOrder& order, const build::FindBase& find_base) override {
    if (!node_.images().content().unpacks()) return fail(Status::unsupported, "an agentless target cannot build");
    const Flag cancelled = BERTH_TRY(Flag::create());
    const engine::DepartureWatch watch(order.client, cancelled);
    build::Session session{order.request,       order.project, order.client.caller.is_confined(),
                           order.requester,     *this,         node_.images(),
                           node_.build_cache(), cancelled};
    auto built = build::build_image(session, find_base);
    if (!built) engine_.system->let_removals_finish();
    return built;
  }

  void tidy() override { node_.build_cache().trim_soon(); }

  Result<images::ImageHandle> keep(images::ImageSource& source) {
    const std::string digest = digest_of(BERTH_TRY(source.root()));
    const images::ImageLease retained = node_.images().retain(digest);
    BERTH_TRY(node_.images().fill(source, images::Scrutiny::presence));
    return node_.images().hold(digest);
  }

  Result<images::ImageHandle> fetch_base(engine::BuildOrder& order, const std::string& name,
                                         const std::string& platform) {
    const BuildQuestion question{
        .wants = Asked::image, .name = name, .platform = platform.empty() ? node_platform() : platform};
    const Json answer = BERTH_TRY(Json::parse(BERTH_TRY(order.requester.ask_for_text(question))));
    if (answer.find("error") != nullptr) return error_in(answer);
    const std::string& digest = answer["digest"].string();
    BERTH_TRY(
        engine_.trust.add_signatures(digest, BERTH_TRY(from_json<std::vector<ImageSignature>>(answer["signatures"]))));
    if (build::Snapshot known = build::find_snapshot(node_.images(), digest)) return known;
    return keep(*BERTH_TRY(rpc::source_over(order.client.connection, digest)));
  }

  Result<> run(const build::StepJob& job, const Deadline& deadline, const TakeChanges& take) override {
    return run_step(node_, job, deadline, take);
  }

  Result<> on_job_network(const std::optional<Strings>& egress, const std::function<Result<>()>& work) override {
    return node::on_job_network(node_, egress, work);
  }

  Node& node_;
};

}  // namespace

std::unique_ptr<engine::BuildApi> make_build_api(engine::Engine& engine, Node& node) {
  return std::make_unique<NodeBuilds>(engine, node);
}

}  // namespace berth::node
