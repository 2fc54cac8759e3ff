// SPDX-License-Identifier: Apache-2.0
#include "core/controller/controller.hpp"

#include "core/base/log.hpp"
#include "core/controller/ha/epoch.hpp"

namespace berth::controller {

using namespace std::chrono_literals;
using Reach = rpc::Answer::Reach;

Controller::Controller(ControllerConfig config, Leadership leadership, EventLoop& loop)
    : LoopCalls(loop),
      config_(std::move(config)),
      leadership_(std::move(leadership)),
      clock_(loop),
      // On etcd such a file would miss what other leaders have done.
      trust_(leadership_.store, config_.trust,
             config_.etcd.endpoints.empty() ? trust::standing_file_in(config_.data_dir) : "") {}

Result<> Controller::start(const rpc::EmbedNode& embed) {
  BERTH_TRY(trust_.load());
  images_ = BERTH_TRY(
      images::Images::open(config_.data_dir + "/images", store(), images::Keep::blobs_only, config_.max_layer_bytes));
  client_.emplace(identity(), BERTH_TRY(KeyedTls::create(identity().pem())), images_->content());
  Environment environment{
      store(),
      trust_,
      *this,
      clock_,
      events_,
      {identity().key(), [this](std::string_view text) { return identity().sign(trust::Purpose::audit, text); }},
      config_.cluster.controllers,
      config_.dead_after_ms,
      config_.jobs};
  environment.controller_keys.push_back(identity().key());
  environment.is_member = std::bind_front(&Controller::is_member, this);
  environment.pool = config_.pool;
  environment.lease_image = std::bind_front(&images::Images::lease, images_.get());
  environment.audit_folder = trust::AuditArchive::folder_in(config_.data_dir);
  // Nothing is written until all that is stored has been found in order.
  BERTH_TRY(plane_.emplace(std::move(environment)).load());
  epoch_ = BERTH_TRY(begin_epoch(store()));
  BERTH_TRY(trust_.recover());
  BERTH_TRY(plane_->start(epoch_, config_.peers, agentless_targets()));
  for (const AgentlessConfig& node : config_.agentless)
    BERTH_TRY(take_in(node, embed).within("agentless target ", node.id));
  archiver_.emplace(plane_->state, config_.audit, leadership_.share_segment);
  // Only now that everything holds its leases.
  collector_.emplace(loop(), *images_, config_);
  return {};
}

Result<> Controller::take_in(const AgentlessConfig& target, const rpc::EmbedNode& embed) {
  NodeConfig config;
  config.data_dir = cat(config_.data_dir, "/agentless/", target.id);
  config.disk = config_.disk;
  config.compute = target.compute;
  // Nothing here can see that machine's size.
  config.compute->capacity = {int64_t{1} << 50, int64_t{1} << 30};
  store::Store& own = embedded_stores_.emplace_back(store(), cat("agentless.", target.id, '.'));
  rpc::EmbeddedNode* node = BERTH_TRY(embed(std::move(config), {target.id, identity(), own, *images_, trust_}));
  embedded_[target.id] = node;
  return {};
}

std::vector<NodeRecord> Controller::agentless_targets() const {
  std::vector<NodeRecord> nodes;
  for (const AgentlessConfig& node : config_.agentless)
    nodes.push_back({.id = node.id, .tier = node.tier, .origin = Origin::agentless});
  return nodes;
}

void Controller::close() {
  for (const auto& [id, node] : embedded_) node->close();
  if (const auto closed = store().close(); !closed) log::warning(closed.error().message);
}

Result<> Controller::reload(const ControllerConfig& config) {
  trust_.configure(config.trust);
  BERTH_TRY(plane_->registry.configure(config.peers, agentless_targets()));
  plane_->nodes.refresh([] {});
  return {};
}

bool Controller::is_member(const std::string& id) {
  if (config_.membership_file.empty()) return false;
  if (members_stale_.passed()) {
    members_ = words(read_file(config_.membership_file).value_or(""));
    members_stale_ = Deadline::in(250ms);
  }
  return contains(members_, id);
}

void Controller::call(const rpc::Peer& peer, rpc::NodeCall call, int64_t timeout_ms,
                      std::function<void(rpc::Answer)> heard) {
  if (rpc::EmbeddedNode* embedded = embedded_node(peer.id))
    return call_embedded(*embedded, call, timeout_ms, std::move(heard));
  if (peer.key.empty() && peer.address.empty())
    return loop().post([heard] {
      heard({Reach::unsent, fail(Status::unavailable, "the agentless target is no longer in the file")});
    });
  calls_.submit([this, peer, call = std::move(call), timeout_ms, heard = std::move(heard)]() mutable {
    const auto answer = std::make_shared<rpc::Answer>(client_->call(peer, call, timeout_ms));
    loop().post([this, heard = std::move(heard), answer] {
      if (answer->outranked) leadership_.outranked();
      heard(std::move(*answer));
    });
  });
}

void Controller::call_embedded(rpc::EmbeddedNode& node, const rpc::NodeCall& call, int64_t timeout_ms,
                               std::function<void(rpc::Answer)> heard) {
  struct Pending {
    std::function<void(rpc::Answer)> heard;
    EventLoop::Ticket timer;
  };
  const auto pending = std::make_shared<Pending>(Pending{std::move(heard)});
  const auto conclude = [this, pending](const rpc::Answer& answer) {
    pending->timer.reset();
    if (pending->heard) loop().post([heard = std::exchange(pending->heard, nullptr), answer] { heard(answer); });
  };
  // It shares the controller's images.
  if (call.method == rpc::methods::fetch) return conclude({Reach::answered, Json::object()});
  pending->timer = clock_.after(timeout_ms, [conclude] {
    conclude({Reach::unanswered, fail(Status::unavailable, "timed out")});
  });
  loop().post([&node, call, conclude] {
    node.handle(call, [conclude](Result<Json> body) { conclude({Reach::answered, std::move(body)}); });
  });
}

Result<Json> Controller::call_node(const std::string& id, rpc::NodeCall call, std::unique_ptr<Connection>* stream) {
  constexpr int64_t admin_time_ms = 120'000;
  int64_t timeout_ms = 0;
  const rpc::Peer peer = BERTH_TRY(ask([&]() -> Result<rpc::Peer> {
    const NodeRecord* node = plane_->state.nodes.find(id);
    const NodeSession& session = plane_->nodes.session(id);
    if (node == nullptr) return fail(Status::conflict, "node ", id, " has been removed");
    if (session.tried && !session.answering)
      return fail(Status::unavailable, "node ", id, ": ", plane_->nodes.silence_of(id));
    timeout_ms = call.method == rpc::methods::admin ? admin_time_ms : plane_->nodes.call_time_ms();
    return rpc::Peer{id, node->key, node->address};
  }));
  call.epoch = epoch_;
  return client_->call(peer, call, timeout_ms, stream).body.within("node ", id);
}

}  // namespace berth::controller
