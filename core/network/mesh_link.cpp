// SPDX-License-Identifier: Apache-2.0
// The link is the kernel's WireGuard device where there is one, else wireguard-go's.
#include "core/network/mesh_link.hpp"

#include <linux/genetlink.h>
#include <linux/wireguard.h>

#include <functional>
#include <thread>

#include "core/network/firewall_state.hpp"
#include "core/network/netlink_request.hpp"
#include "internal/base64.hpp"
#include "internal/refuges.hpp"
#include "internal/system_programs.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace berth::network {
namespace {

using namespace std::chrono_literals;

constexpr int instance_mtu = 1500;
constexpr uint16_t keep_alive_seconds = 25;

int mtu_for(const std::vector<WireguardPeer>& peers) {
  int narrowest = instance_mtu;
  for (const WireguardPeer& peer : peers) {
    const Address far = peer.endpoint.value_or(Endpoint{}).address;
    // IP, UDP, and WireGuard's own header and tag.
    const int overhead_bytes = (far.ipv6 ? 40 : 20) + 8 + 32;
    const auto path = peer.endpoint ? path_mtu(far) : std::nullopt;
    narrowest = std::min(narrowest, path.value_or(instance_mtu) - overhead_bytes);
  }
  return narrowest;
}

struct WireguardChange {
  std::string secret;
  uint16_t port = 0;
  bool replace_peers = false;
  Strings removed;
  std::vector<WireguardPeer> peers;
};

std::string socket_of(const std::string& name) { return cat("/var/run/wireguard/", name, ".sock"); }
std::string raw(const std::string& key) { return base64_decode(key).value_or(""); }

Result<> configure_in_user_space(const std::string& name, const WireguardChange& change) {
  std::string text = cat("set=1\nprivate_key=", hex(raw(change.secret)), '\n');
  // Setting the port makes it bind again, even to the same one.
  if (change.replace_peers) text += cat("listen_port=", change.port, "\nreplace_peers=true\n");
  for (const std::string& key : change.removed) text += cat("public_key=", hex(raw(key)), "\nremove=true\n");
  for (const WireguardPeer& peer : change.peers) {
    text +=
        cat("public_key=", hex(raw(peer.key)), '\n', peer.endpoint ? cat("endpoint=", peer.endpoint->text(), '\n') : "",
            "persistent_keepalive_interval=", peer.keep_alive ? keep_alive_seconds : 0,
            "\nreplace_allowed_ips=true\nallowed_ip=", peer.subnet.text(), '\n');
  }
  const Fd socket = BERTH_TRY(connect_unix(socket_of(name)));
  const Deadline deadline = Deadline::in(5s);
  BERTH_TRY(write_all(socket.get(), text + '\n', deadline));
  BERTH_TRY(deadline.wait(socket.get()).within("wireguard-go"));
  std::string reply(64, '\0');
  reply.resize(std::max<ssize_t>(::read(socket.get(), reply.data(), reply.size()), 0));
  const auto code = parse_integer<int>(trim(cut(reply, '=').second.value_or("")));
  if (code == 0) return {};
  return fail(Status::failed, "wireguard-go refused its settings: ",
              code ? std::strerror(std::abs(*code)) : "the program gave no answer");
}

// A message for each peer, so that none outgrows its buffer.
Result<> configure_in_kernel(const std::string& name, const WireguardChange& change) {
  Netlink generic = BERTH_TRY(Netlink::open(NETLINK_GENERIC));
  const uint16_t family = BERTH_TRY(generic.family_of(WG_GENL_NAME));
  const auto set = [&](const std::function<void(NetlinkRequest&)>& fill) {
    NetlinkRequest request(family, 0, genlmsghdr{.cmd = WG_CMD_SET_DEVICE, .version = WG_GENL_VERSION});
    request.put(WGDEVICE_A_IFNAME, name);
    fill(request);
    return generic.send(request, "configure WireGuard");
  };
  const auto set_peer = [&set](const std::string& key, uint32_t flags,
                               const std::function<void(NetlinkRequest&)>& fill) {
    return set([&](NetlinkRequest& request) {
      request.nest({WGDEVICE_A_PEERS, 0}, [&] {
        request.put_bytes(WGPEER_A_PUBLIC_KEY, raw(key));
        request.put(WGPEER_A_FLAGS, flags);
        fill(request);
      });
    });
  };
  BERTH_TRY(set([&change](NetlinkRequest& request) {
    request.put_bytes(WGDEVICE_A_PRIVATE_KEY, raw(change.secret));
    request.put_value(WGDEVICE_A_LISTEN_PORT, change.port);
    if (change.replace_peers) request.put(WGDEVICE_A_FLAGS, uint32_t{WGDEVICE_F_REPLACE_PEERS});
  }));
  for (const std::string& key : change.removed)
    BERTH_TRY(set_peer(key, WGPEER_F_REMOVE_ME, [](NetlinkRequest& /*request*/) {}));
  for (const WireguardPeer& peer : change.peers) {
    BERTH_TRY(set_peer(peer.key, WGPEER_F_REPLACE_ALLOWEDIPS, [&peer](NetlinkRequest& request) {
      const SocketAddress far = peer.endpoint.value_or(Endpoint{}).socket_address();
      if (peer.endpoint) request.put_bytes(WGPEER_A_ENDPOINT, {reinterpret_cast<const char*>(far.get()), far.size});
      request.put_value(WGPEER_A_PERSISTENT_KEEPALIVE_INTERVAL, peer.keep_alive ? keep_alive_seconds : uint16_t{0});
      request.nest({WGPEER_A_ALLOWEDIPS, 0}, [&] {
        request.put_value(WGALLOWEDIP_A_FAMILY, uint16_t{AF_INET});
        request.put(WGALLOWEDIP_A_IPADDR, peer.subnet.base);
        request.put_value(WGALLOWEDIP_A_CIDR_MASK, static_cast<uint8_t>(peer.subnet.prefix));
      });
    }));
  }
  return {};
}

/// wireguard-go, if that is what serves the link, outlives this process, and ends when the link is removed.
Result<> make_wireguard_link(Netlink& node, const std::string& name) {
  ::unlink(socket_of(name).c_str());
  if (node.add_link(name, "wireguard")) return {};
  auto started =
      Child::spawn({find_system_program("wireguard-go").value_or("wireguard-go"), "--foreground", name}, {-1, -1, -1});
  if (!started)
    return fail(Status::unavailable, "the kernel has no WireGuard; install wireguard-go (", started.error().message,
                ')');
  BERTH_TRY(move_to_refuges(started->pid()));
  for (const Deadline timeout = Deadline::in(10s); !connect_unix(socket_of(name));) {
    if (const auto status = started->wait(Deadline::in(2ms)))
      return fail(Status::unavailable, "wireguard-go ", describe_wait_status(*status));
    if (timeout.passed()) return fail(Status::timed_out, "wireguard-go made no link");
  }
  std::thread([ended = started->release()] { Child::reap(ended.get()); }).detach();
  return {};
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
  const int mtu = mtu_for(peers);
  if (link == link_ && peers == peers_ && gateway == gateway_)
    return std::exchange(mtu_, mtu) != mtu ? node.set_mtu(link, mtu) : Result<>();
  WireguardChange change{secret_, port_, made, {}, peers};
  if (link == link_) std::erase_if(change.peers, [this](const WireguardPeer& peer) { return contains(peers_, peer); });
  for (const WireguardPeer& old : peers_) {
    const auto has = [&](auto member) { return std::ranges::count(peers, old.*member, member) > 0; };
    if (!has(&WireguardPeer::key)) change.removed.push_back(old.key);
    if (!has(&WireguardPeer::subnet)) (void)node.remove_route({old.subnet, link});
  }
  auto applied = exists(socket_of(name_)) ? configure_in_user_space(name_, change) : configure_in_kernel(name_, change);
  if (applied) applied = node.set_mtu(link, mtu);
  if (applied) applied = node.set_up(link);
  // A link that could not take its port is of no use, and the next attempt must begin anew.
  if (!applied && made) (void)node.remove_link(link);
  BERTH_TRY(applied);
  for (const WireguardPeer& peer : peers)
    BERTH_TRY(node.add_route({.destination = peer.subnet, .link = link, .source = gateway}));
  std::tie(link_, mtu_, peers_, gateway_) = std::tie(link, mtu, peers, gateway);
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

}  // namespace berth::network
