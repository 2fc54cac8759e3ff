// SPDX-License-Identifier: Apache-2.0
#include "core/node/mesh_membership.hpp"

#include "core/base/log.hpp"
#include "core/trust/keys.hpp"

namespace berth::node {
namespace {

using namespace std::chrono_literals;

struct MeshKey : trust::ExchangeKey {
  static constexpr std::string_view kind = record_kinds::mesh_key;

  void fields(auto& field) { BERTH_FIELDS(field.required, secret, key); }
};

}  // namespace

// The stored view has the subnet that the node is really on. It keeps that after leaving a cluster.
Result<> MeshMembership::recover(const NodeConfig& config, const std::string& node_id) {
  const auto views = BERTH_TRY(store_.load<dns::MeshView>());
  if (!views.empty()) view_ = views.front();
  BERTH_TRY(validate(view_).within("the stored view of the mesh is damaged"));
  if (!view_.subnet.empty() && !config.compute->subnet_is_given)
    BERTH_TRY(network_.move_to(*Subnet::parse(view_.subnet)));
  if (config.cluster.controllers.empty()) view_ = {};
  auto keys = BERTH_TRY(store_.load<MeshKey>());
  if (keys.empty() && config.cluster.listen) {
    keys.push_back({BERTH_TRY(trust::make_exchange_key())});
    BERTH_TRY(store_.commit({store::Change::put("self", keys.front())}));
  }
  if (keys.empty()) return {};
  const Endpoint listen = config.cluster.listen.value_or(Endpoint{});
  info_ = {keys.front().key, listen.text(), {}, config.compute->subnet_is_given};
  link_.emplace(node_id, keys.front().secret, listen.port);
  return {};
}

std::optional<NetworkInfo> MeshMembership::info() const {
  if (!link_ || !network_.is_up()) return std::nullopt;
  return NetworkInfo{info_.key, info_.listen, network_.subnet().text(), info_.given, network_.in_use(), true};
}

Result<> MeshMembership::take_view(dns::MeshView view) {
  BERTH_TRY(validate(view));
  if (!info()) return fail(Status::unsupported, "this node does not have berth's network");
  const Subnet wanted = Subnet::parse(view.subnet).value_or(network_.subnet());
  const bool moves = wanted != network_.subnet() && !info_.given && !network_.in_use();
  view.subnet = (moves ? wanted : network_.subnet()).text();
  if (moves) {
    BERTH_TRY(store_.commit({store::Change::put("self", view)}));
    log::info("moving from ", network_.subnet().text(), " to ", view.subnet, ", which the controller gave this node");
    BERTH_TRY(network_.move_to(wanted));
    moved_();
  } else {
    store_.write_lazily({store::Change::put("self", view)});
  }
  view_ = std::move(view);
  return apply();
}

// wireguard-go takes its link with it if it dies, so that is looked for now and then.
Result<> MeshMembership::apply() {
  next_check_.reset();
  std::set<Address> claimed;
  for (const std::string& address : view_.claimed) claimed.insert(*Address::parse(address));
  network_.avoid(std::move(claimed));
  if (link_ && !view_.meshed) link_->remove();
  if (!link_ || !view_.meshed) return {};
  std::vector<network::WireguardPeer> peers;
  for (const dns::MeshPeer& peer : view_.peers) {
    const auto endpoint = Endpoint::parse(peer.endpoint);
    peers.push_back(
        {peer.key, endpoint ? std::optional(*endpoint) : std::nullopt, *Subnet::parse(peer.subnet), view_.hidden});
  }
  next_check_ = loop_.after(1s, [this] { (void)apply(); });
  return link_->apply(peers, network_.subnet().gateway()).within("cannot join the mesh");
}

void MeshMembership::remove_link() {
  if (!link_) return;
  link_->remove();
  link_->remove_fences();
}

}  // namespace berth::node
