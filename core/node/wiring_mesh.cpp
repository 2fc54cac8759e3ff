// Wiring: the node's subnet in a cluster, and its link to the other nodes.
#include "core/log/log.hpp"
#include "core/node/wiring.hpp"
#include "core/trust/keys.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

struct MeshKey : ExchangeKey {
  static constexpr std::string_view kind = "mesh_key";

  void fields(auto& field) {
    field.required("secret", secret);
    field.required("key", key);
  }
};

}  // namespace

// The stored view has the subnet that the node is really on. It keeps that after leaving a cluster.
Result<> Wiring::recall_mesh(const NodeConfig& config, const std::string& node_id) {
  const auto views = BERTH_TRY(store_.load<MeshView>());
  if (!views.empty()) view_ = views.front();
  BERTH_TRY(validate(view_).within("the stored view of the mesh is damaged"));
  if (!view_.subnet.empty() && !config_.subnet_is_given) BERTH_TRY(network_.move_to(*Subnet::parse(view_.subnet)));
  if (config.cluster.controllers.empty()) view_ = {};
  auto keys = BERTH_TRY(store_.load<MeshKey>());
  if (keys.empty() && config.cluster.listen) {
    keys.push_back({BERTH_TRY(make_exchange_key())});
    BERTH_TRY(store_.commit({Change::put("self", keys.front())}));
  }
  if (keys.empty()) return {};
  const Endpoint listen = config.cluster.listen.value_or(Endpoint{});
  facts_ = {keys.front().key, listen.text(), {}, config_.subnet_is_given};
  mesh_.emplace(node_id, keys.front().secret, listen.port);
  return {};
}

std::optional<NetworkFacts> Wiring::facts() const {
  if (!mesh_ || !network_.is_up()) return std::nullopt;
  return NetworkFacts{facts_.key, facts_.listen, network_.subnet().text(), facts_.given, network_.in_use()};
}

Result<> Wiring::take_view(MeshView view) {
  BERTH_TRY(validate(view));
  if (!facts()) return fail(Status::unsupported, "this node does not have berth's network");
  const Subnet wanted = Subnet::parse(view.subnet).value_or(network_.subnet());
  const bool moves = wanted != network_.subnet() && !facts_.given && !network_.in_use();
  view.subnet = (moves ? wanted : network_.subnet()).text();
  if (moves) {
    BERTH_TRY(store_.commit({Change::put("self", view)}));
    log::info("moving from ", network_.subnet().text(), " to ", view.subnet, ", which the controller gave this node");
    BERTH_TRY(network_.move_to(wanted));
    start_resolver();
  } else {
    store_.write_lazily({Change::put("self", view)});
  }
  view_ = std::move(view);
  return apply_mesh();
}

// wireguard-go takes its link with it if it dies, so that is looked for now and then.
Result<> Wiring::apply_mesh() {
  mesh_check_.reset();
  std::set<Address> claimed;
  for (const std::string& address : view_.claimed) claimed.insert(*Address::parse(address));
  network_.avoid(std::move(claimed));
  if (mesh_ && !view_.meshed) mesh_->remove();
  if (!mesh_ || !view_.meshed) return {};
  std::vector<WireguardPeer> peers;
  for (const MeshPeer& peer : view_.peers) {
    const auto endpoint = Endpoint::parse(peer.endpoint);
    peers.push_back(
        {peer.key, endpoint ? std::optional(*endpoint) : std::nullopt, *Subnet::parse(peer.subnet), view_.hidden});
  }
  mesh_check_ = loop_.after(1s, [this] { (void)apply_mesh(); });
  return mesh_->apply(peers, network_.subnet().gateway()).within("cannot join the mesh");
}

}  // namespace berth
