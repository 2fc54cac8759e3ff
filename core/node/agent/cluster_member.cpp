// SPDX-License-Identifier: Apache-2.0
#include "core/node/agent/cluster_member.hpp"

#include "core/base/log.hpp"
#include "core/rpc/image_transfer.hpp"

namespace berth::node {

ClusterMember::ClusterMember(Node& node)
    : node_(node),
      runner_(node, [this] { agent_.changed(); }),
      agent_(node.parts().store, runner_, node.parts().clock) {}

Result<> ClusterMember::recover() {
  node_.on_changed([this] { agent_.changed(); });
  follow_probes();
  BERTH_TRY(runner_.recover());
  return agent_.recover();
}

void ClusterMember::follow_probes() {
  node_.registry().after_next_probe([this] {
    agent_.changed();
    follow_probes();
  });
}

void ClusterMember::set_controllers(const Strings& keys) {
  server_->set_callers(keys);
  agent_.obey_only(keys);
}

Result<> ClusterMember::listen(Hooks hooks) {
  const ClusterConfig& config = node_.config().cluster;
  hooks_ = std::move(hooks);
  server_.emplace(node_.identity());
  set_controllers(config.controllers);
  for (const std::string& name : config.advertise.value_or(Strings{})) {
    if (node_.registry().find(name) == nullptr)
      return invalid("cluster.advertise: backend ", quote(name), " is not loaded");
  }
  if (!config.listen) return {};
  BERTH_TRY(server_->listen(*config.listen).within("cluster.listen"));
  const auto check_epoch = [this](int64_t epoch, const std::string& caller) {
    return node_.ask([&] { return agent_.check_epoch(epoch, caller); });
  };
  server_->start(node_.loop(), {check_epoch, std::bind_front(&ClusterMember::serve, this)});
  log::info("node ", node_.id(), " answers its controllers on ", config.listen->text());
  return {};
}

// The node's own tag of that name may mean another image, so it is stored by digest.
Result<Json> ClusterMember::fetch(rpc::AdmittedCall& call) {
  const auto image = BERTH_TRY(from_json<ImageId>(call.body));
  ImageName name = BERTH_TRY(ImageName::parse(image.name));
  name.tag.clear();
  name.digest = image.digest;
  // Not its signers: a fresh signature comes only with the placement.
  if (contains(node_.parts().trust.revoked(), image.digest)) return invalid("the image ", image.digest, " is revoked");
  BERTH_TRY(node_.images().add(name, *BERTH_TRY(rpc::source_over(call.connection, image.digest))));
  node_.loop().post([this] { agent_.changed(); });
  return Json::object();
}

bool ClusterMember::serve(rpc::AdmittedCall& call) {
  if (call.method == rpc::methods::tunnel) {
    const auto request = from_json<rpc::TunnelRequest>(call.body);
    if (!request) return static_cast<bool>(call.reply(request.error()));
    if (call.reply(Json::object())) hooks_.tunnel(call.connection, *request);
    return false;
  }
  if (call.method == rpc::methods::admin) {
    const auto request = from_json<rpc::AdminRequest>(call.body);
    return static_cast<bool>(call.reply(request ? hooks_.admin(request->action) : request.error()));
  }
  if (call.method == rpc::methods::fetch) return static_cast<bool>(call.reply(fetch(call)));
  return static_cast<bool>(call.reply(node_.await<Result<Json>>([&](const auto& done) {
    // Again, since a successor may have called between the two turns of the loop.
    const auto current = agent_.check_epoch(call.epoch, call.caller);
    current ? agent_.handle(call, done) : done(current.error());
  })));
}

}  // namespace berth::node
