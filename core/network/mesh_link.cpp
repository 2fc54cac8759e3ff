#include "core/network/mesh_link.hpp"

#include "core/network/firewall.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

/// IPv4, UDP and WireGuard's own header and tag.
constexpr int overhead_bytes = 20 + 8 + 32;
constexpr int instance_mtu = 1500;

int mtu_for(const std::vector<WireguardPeer>& peers) {
  int narrowest = instance_mtu + overhead_bytes;
  for (const WireguardPeer& peer : peers) {
    const Fd probe(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    const sockaddr_in far = peer.endpoint.value_or(Endpoint{}).socket_address();
    int path = instance_mtu;
    socklen_t size = sizeof path;
    if (peer.endpoint && ::connect(probe.get(), reinterpret_cast<const sockaddr*>(&far), sizeof far) == 0)
      ::getsockopt(probe.get(), IPPROTO_IP, IP_MTU, &path, &size);
    narrowest = std::min(narrowest, path);
  }
  return narrowest - overhead_bytes;
}

}  // namespace

MeshLink::MeshLink(const std::string& node_id, std::string secret, uint16_t port)
    : name_(cat(mesh_link_prefix, node_id.substr(0, 10))), secret_(std::move(secret)), port_(port) {}

Result<> MeshLink::apply(const std::vector<WireguardPeer>& peers, Address gateway) {
  Netlink node = BERTH_TRY(Netlink::open());
  // These stand when the link or the peer has gone, so that no flow to it takes the default route in the clear.
  for (const WireguardPeer& peer : peers) {
    if (!fenced_.contains(peer.subnet)) BERTH_TRY(node.add_route({peer.subnet}));
    fenced_.insert(peer.subnet);
  }
  const bool made = node.index_of(name_) == 0;
  // wireguard-go binds only once it has noticed that its link is up, and then tells nobody if it cannot.
  if (made) BERTH_TRY((Endpoint{{}, port_}.bind(SOCK_DGRAM)));
  if (made) BERTH_TRY(make_wireguard_link(node, name_));
  const int link = node.index_of(name_);
  if (link == link_ && peers == peers_ && gateway == gateway_) return {};
  WireguardChange change{secret_, port_, made, {}, peers};
  if (link == link_) std::erase_if(change.peers, [this](const WireguardPeer& peer) { return contains(peers_, peer); });
  for (const WireguardPeer& old : peers_) {
    const auto has = [&peers, &old](auto member) {
      return std::any_of(peers.begin(), peers.end(),
                         [&](const WireguardPeer& peer) { return peer.*member == old.*member; });
    };
    if (!has(&WireguardPeer::key)) change.removed.push_back(old.key);
    if (!has(&WireguardPeer::subnet)) (void)node.remove_route({old.subnet, link});
  }
  auto applied = configure_wireguard(name_, change);
  if (applied) applied = node.set_mtu(link, mtu_for(peers));
  if (applied) applied = node.set_up(link);
  // A link that could not take its port is of no use, and the next attempt must begin anew.
  if (!applied && made) (void)node.remove_link(link);
  BERTH_TRY(applied);
  for (const WireguardPeer& peer : peers) {
    BERTH_TRY(node.add_route({.destination = peer.subnet, .link = link, .source = gateway}));
  }
  std::tie(link_, peers_, gateway_) = std::tie(link, peers, gateway);
  return {};
}

void MeshLink::remove_fences() {
  auto node = Netlink::open();
  for (const Subnet& subnet : node ? std::exchange(fenced_, {}) : std::set<Subnet>())
    (void)node->remove_route({subnet});
}

void MeshLink::remove() {
  auto node = Netlink::open();
  if (!node) return;
  peers_.clear();
  if (const int link = node->index_of(name_); link != 0) (void)node->remove_link(link);
  link_ = 0;
}

}  // namespace berth
