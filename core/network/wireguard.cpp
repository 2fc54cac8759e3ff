#include "core/network/wireguard.hpp"

#include <linux/genetlink.h>
#include <linux/wireguard.h>

#include <functional>
#include <thread>

#include "core/network/netlink_request.hpp"
#include "support/base64.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/service_unit.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

constexpr uint16_t keep_alive_seconds = 25;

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
  return fail(Status::failed,
              "wireguard-go refused its settings: ", code ? std::strerror(std::abs(*code)) : "it gave no answer");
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
      request.nest(WGDEVICE_A_PEERS, [&] {
        request.nest(0, [&] {
          request.put_bytes(WGPEER_A_PUBLIC_KEY, raw(key).data(), raw(key).size());
          request.put(WGPEER_A_FLAGS, flags);
          fill(request);
        });
      });
    });
  };
  BERTH_TRY(set([&change](NetlinkRequest& request) {
    request.put_bytes(WGDEVICE_A_PRIVATE_KEY, raw(change.secret).data(), raw(change.secret).size());
    request.put_bytes(WGDEVICE_A_LISTEN_PORT, &change.port, sizeof change.port);
    if (change.replace_peers) request.put(WGDEVICE_A_FLAGS, uint32_t{WGDEVICE_F_REPLACE_PEERS});
  }));
  for (const std::string& key : change.removed)
    BERTH_TRY(set_peer(key, WGPEER_F_REMOVE_ME, [](NetlinkRequest& /*request*/) {}));
  for (const WireguardPeer& peer : change.peers) {
    BERTH_TRY(set_peer(peer.key, WGPEER_F_REPLACE_ALLOWEDIPS, [&peer](NetlinkRequest& request) {
      const sockaddr_in endpoint = peer.endpoint.value_or(Endpoint{}).socket_address();
      const uint16_t interval = peer.keep_alive ? keep_alive_seconds : 0;
      const uint16_t address_family = AF_INET;
      const auto prefix = static_cast<uint8_t>(peer.subnet.prefix);
      if (peer.endpoint) request.put_bytes(WGPEER_A_ENDPOINT, &endpoint, sizeof endpoint);
      request.put_bytes(WGPEER_A_PERSISTENT_KEEPALIVE_INTERVAL, &interval, sizeof interval);
      request.nest(WGPEER_A_ALLOWEDIPS, [&] {
        request.nest(0, [&] {
          request.put_bytes(WGALLOWEDIP_A_FAMILY, &address_family, sizeof address_family);
          request.put(WGALLOWEDIP_A_IPADDR, peer.subnet.base);
          request.put_bytes(WGALLOWEDIP_A_CIDR_MASK, &prefix, sizeof prefix);
        });
      });
    }));
  }
  return {};
}

}  // namespace

Result<> make_wireguard_link(Netlink& node, const std::string& name) {
  ::unlink(socket_of(name).c_str());
  if (node.add_link(name, "wireguard")) return {};
  auto started = Child::spawn({"wireguard-go", "--foreground", name}, {-1, -1, -1});
  if (!started)
    return fail(Status::unavailable, "the kernel has no WireGuard; install wireguard-go (", started.error().message,
                ')');
  BERTH_TRY(move_to_refuges(started->pid()));
  for (const Deadline patience = Deadline::in(10s); !connect_unix(socket_of(name));) {
    if (const auto status = started->wait(Deadline::in(2ms)))
      return fail(Status::unavailable, "wireguard-go ", describe_wait_status(*status));
    if (patience.passed()) return fail(Status::timed_out, "wireguard-go made no link");
  }
  // It ends when its link is removed.
  std::thread([ended = started->release()] { Child::reap(ended.get()); }).detach();
  return {};
}

Result<> configure_wireguard(const std::string& name, const WireguardChange& change) {
  return exists(socket_of(name)) ? configure_in_user_space(name, change) : configure_in_kernel(name, change);
}

}  // namespace berth
