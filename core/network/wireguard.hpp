// One WireGuard device: the kernel's where there is one, else wireguard-go's.
#pragma once

#include <berth/start.hpp>

#include "core/network/netlink.hpp"

namespace berth {

/// Keys are in base64.
struct WireguardPeer {
  std::string key;
  std::optional<Endpoint> endpoint;
  Subnet subnet;
  bool keep_alive = false;

  bool operator==(const WireguardPeer&) const = default;
};

struct WireguardChange {
  std::string secret;
  uint16_t port = 0;
  bool replace_peers = false;
  Strings removed;
  std::vector<WireguardPeer> peers;
};

/// Makes the link. wireguard-go, if that is what serves it, outlives this process, and ends when the link is removed.
Result<> make_wireguard_link(Netlink& node, const std::string& name);
Result<> configure_wireguard(const std::string& name, const WireguardChange& change);

}  // namespace berth
