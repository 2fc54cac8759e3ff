// SPDX-License-Identifier: Apache-2.0
#include "core/dns/mesh_view.hpp"

#include "core/model/settings/trust_config.hpp"

namespace berth::dns {
namespace {

Result<> check_addresses(const Strings& addresses) {
  for (const std::string& address : addresses) BERTH_TRY(Address::parse_ipv4(address));
  return {};
}

}  // namespace

Result<> validate(const MeshView& view) {
  if (!view.subnet.empty()) BERTH_TRY(parse_node_subnet(view.subnet));
  for (const MeshPeer& peer : view.peers) {
    BERTH_TRY(check_public_key(peer.key));
    BERTH_TRY(parse_node_subnet(peer.subnet));
    if (!peer.endpoint.empty()) BERTH_TRY(Endpoint::parse(peer.endpoint));
  }
  for (const NameEntry& entry : view.names) {
    for (const NamedContainer& container : entry.containers) BERTH_TRY(Address::parse_ipv4(container.address));
    BERTH_TRY(check_addresses(entry.fallback));
    BERTH_TRY(check_addresses(entry.addresses));
  }
  for (const auto& [network, addresses] : view.members) BERTH_TRY(check_addresses(addresses));
  return check_addresses(view.claimed);
}

}  // namespace berth::dns
