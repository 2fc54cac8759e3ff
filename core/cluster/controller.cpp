#include "core/cluster/controller.hpp"

#include "core/cluster/epoch.hpp"

namespace berth {

using namespace std::chrono_literals;
using Reach = Answer::Reach;

Controller::Controller(ControllerConfig config, Mandate mandate, EventLoop& loop)
    : LoopCalls(loop),
      config_(std::move(config)),
      mandate_(std::move(mandate)),
      clock_(loop),
      trust_(mandate_.store, config_.trust) {}

Result<> Controller::start(const NodeProcess& process) {
  BERTH_TRY(trust_.load());
  images_ = BERTH_TRY(Images::open(config_.data_dir + "/images", store(), Keep::blobs_only, config_.max_layer_bytes));
  client_.emplace(identity(), BERTH_TRY(KeyedTls::create(identity().pem())), images_->content());
  Environment environment{
      store(),
      trust_,
      *this,
      clock_,
      events_,
      {identity().key(), [this](std::string_view text) { return identity().sign(Purpose::audit, text); }},
      config_.cluster.controllers,
      config_.dead_after_ms,
      config_.jobs};
  environment.controller_keys.push_back(identity().key());
  environment.is_member = std::bind_front(&Controller::is_member, this);
  environment.pool = config_.pool;
  // Nothing is written until all that is stored has been found in order.
  BERTH_TRY(plane_.emplace(std::move(environment)).load());
  epoch_ = BERTH_TRY(begin_epoch(store()));
  BERTH_TRY(plane_->start(epoch_, config_.peers, agentless_targets()));
  for (const AgentlessConfig& target : config_.agentless)
    BERTH_TRY(take_in(target, process).within("agentless target ", target.id));
  return {};
}

Result<> Controller::take_in(const AgentlessConfig& target, const NodeProcess& process) {
  NodeConfig config;
  config.data_dir = cat(config_.data_dir, "/agentless/", target.id);
  config.compute = target.compute;
  // Nothing here can see that machine's size.
  config.compute->capacity = {int64_t{1} << 50, int64_t{1} << 30};
  Lodger lodger{std::make_unique<PrefixedStore>(store(), cat("agentless.", target.id, '.'))};
  lodger.node = BERTH_TRY(Node::open(config, process, loop(), Lodging{target.id, *lodger.store, *images_, trust_}));
  lodger.member = std::make_unique<Member>(*lodger.node);
  return (lodgers_[target.id] = std::move(lodger)).member->recover();
}

std::vector<Target> Controller::agentless_targets() const {
  std::vector<Target> targets;
  for (const AgentlessConfig& target : config_.agentless)
    targets.push_back({.id = target.id, .tier = target.tier, .origin = Origin::agentless});
  return targets;
}

void Controller::close() {
  for (const auto& [id, lodger] : lodgers_) lodger.node->close();
  (void)store().commit({});
}

Result<> Controller::reload(const ControllerConfig& config) {
  trust_.configure(config.trust);
  BERTH_TRY(plane_->targets.configure(config.peers, agentless_targets()));
  plane_->targets.refresh([] {});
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

void Controller::call(const Peer& peer, NodeCall call, int64_t timeout_ms, std::function<void(Answer)> heard) {
  if (const auto lodger = lodgers_.find(peer.id); lodger != lodgers_.end())
    return call_lodger(*lodger->second.member, call, timeout_ms, std::move(heard));
  if (peer.key.empty() && peer.address.empty())
    return loop().post([heard] { heard({Reach::unsent, fail(Status::unavailable, "it is no longer in the file")}); });
  calls_.submit([this, peer, call = std::move(call), timeout_ms, heard = std::move(heard)]() mutable {
    const auto answer = std::make_shared<Answer>(client_->call(peer, call, timeout_ms));
    loop().post([this, heard = std::move(heard), answer] {
      if (answer->outranked) mandate_.outranked();
      heard(std::move(*answer));
    });
  });
}

void Controller::call_lodger(Member& member, const NodeCall& call, int64_t timeout_ms,
                             std::function<void(Answer)> heard) {
  struct Pending {
    std::function<void(Answer)> heard;
    EventLoop::Ticket timer;
  };
  const auto pending = std::make_shared<Pending>(Pending{std::move(heard)});
  const auto conclude = [this, pending](const Answer& answer) {
    pending->timer.reset();
    if (pending->heard) loop().post([heard = std::exchange(pending->heard, nullptr), answer] { heard(answer); });
  };
  // It shares the controller's images.
  if (call.method == methods::fetch) return conclude({Reach::answered, Json::object()});
  pending->timer = clock_.after(timeout_ms, [conclude] {
    conclude({Reach::unanswered, fail(Status::unavailable, "timed out")});
  });
  loop().post([&member, call, conclude] {
    member.agent().handle(call, [conclude](Result<Json> body) { conclude({Reach::answered, std::move(body)}); });
  });
}

Result<Json> Controller::call_node(const std::string& id, NodeCall call, std::unique_ptr<Connection>* stream) {
  constexpr int64_t admin_time_ms = 120'000;
  int64_t timeout_ms = 0;
  const Peer peer = BERTH_TRY(ask([&]() -> Result<Peer> {
    const Target* target = plane_->state.targets.find(id);
    const Contact& contact = plane_->targets.contact(id);
    if (target == nullptr) return fail(Status::conflict, "node ", id, " has been removed");
    if (contact.tried && !contact.answering)
      return fail(Status::unavailable, "node ", id, ": ", plane_->targets.silence_of(id));
    timeout_ms = call.method == methods::admin ? admin_time_ms : plane_->targets.call_time_ms();
    return Peer{id, target->key, target->address};
  }));
  call.epoch = epoch_;
  return client_->call(peer, call, timeout_ms, stream).body.within("node ", id);
}

}  // namespace berth
