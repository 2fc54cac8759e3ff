// SPDX-License-Identifier: Apache-2.0
#include "core/policy/resources/addresses.hpp"

#include <set>

namespace berth::policy {
namespace {

std::optional<Address> fixed_address(const Membership& membership, bool ipv6) {
  const std::string& text = ipv6 ? membership.ipv6_address : membership.ipv4_address;
  return text.empty() ? std::nullopt : std::optional(Address::parse(text).value_or({}));
}

AddressRequest request_for(const Membership& membership, bool ipv6, const NodeSubnets& node) {
  const auto fixed = fixed_address(membership, ipv6);
  for (Pool& pool : pools_of(membership.addressing)) {
    if (fixed ? pool.subnet.contains(*fixed) : pool.subnet.base.ipv6 == ipv6) return {std::move(pool), fixed};
  }
  return {.pool = {ipv6 ? node.ipv6 : node.ipv4}, .of_node = true};
}

/// What no two services may share: fixed addresses, and a hardware address on one network.
Strings claims_of(const std::string& project, const ReplicaSpec& spec) {
  Strings claims;
  for (const Address address : fixed_addresses(spec)) claims.push_back("the address " + address.text());
  if (spec.mac_address.empty()) return claims;
  for (const auto& [network, membership] : networks_of(project, spec))
    claims.push_back(cat("mac_address ", lower(spec.mac_address), " on network ", network));
  return claims;
}

}  // namespace

LinkAddress AddressRequest::with(Address address) const {
  if (of_node && !address.ipv6) return {address.text(), {}, {}, networks, true};
  return {address.text(), pool.subnet.text(), pool.gateway.text(), networks, of_node};
}

std::vector<AddressRequest> address_requests(const std::string& project, const ReplicaSpec& spec,
                                             const NodeSubnets& node) {
  std::vector<AddressRequest> requests;
  std::set<Subnet> with_way_out;
  for (const auto& [network, membership] : networks_of(project, spec)) {
    for (const bool ipv6 : {false, true}) {
      if (ipv6 && !membership.addressing.ipv6) continue;
      const AddressRequest wanted = request_for(membership, ipv6, node);
      const auto known = std::ranges::find(requests, wanted.pool.subnet, [](const auto& it) { return it.pool.subnet; });
      (known != requests.end() ? *known : requests.emplace_back(wanted)).networks.push_back(network);
      if (!membership.internal) with_way_out.insert(wanted.pool.subnet);
    }
  }
  // A program may listen only on its fixed address, so that is where ports lead.
  std::ranges::stable_sort(requests, {}, [&with_way_out](const AddressRequest& it) {
    return std::tuple(it.pool.subnet.base.ipv6, !with_way_out.contains(it.pool.subnet), !it.fixed);
  });
  return requests;
}

int mtu_of(const ReplicaSpec& spec) {
  int least = 0;
  for (const auto& [name, membership] : spec.networks) {
    const int mtu = membership.addressing.mtu;
    if (mtu != 0 && (least == 0 || mtu < least)) least = mtu;
  }
  return least;
}

Result<> check_fixed_addresses(const Membership& membership) {
  for (const bool ipv6 : {false, true}) {
    const auto fixed = fixed_address(membership, ipv6);
    if (!fixed) continue;
    const std::string subject = cat(ipv6 ? "ipv6_address " : "ipv4_address ", fixed->text());
    if (ipv6 && !membership.addressing.ipv6) return invalid(subject, " needs enable_ipv6 on the network");
    const AddressRequest request = request_for(membership, ipv6, {});
    if (request.of_node) return invalid(subject, " is in none of the subnets that the network has under ipam.config");
    if (!request.pool.allows(*fixed))
      return invalid(subject, " is the gateway's or otherwise reserved in ", request.pool.subnet.text());
  }
  return {};
}

Result<> check_subnets(const NetworkRecord& network, const Catalog& catalog) {
  for (const Pool& own : pools_of(network.addressing)) {
    for (const auto& [key, other] : catalog.networks) {
      for (const Pool& theirs : key == network.key() ? std::vector<Pool>() : pools_of(other.addressing)) {
        if (!own.subnet.overlaps(theirs.subnet)) continue;
        return fail(Status::conflict, "the subnet ", own.subnet.text(), " overlaps ", theirs.subnet.text(),
                    " of network ", other.full_name());
      }
    }
  }
  return {};
}

Result<> check_address_clashes(const Deployment& deployment, const ServiceMap& services) {
  StringMap owners;
  for (const auto& [key, service] : services) {
    const ServiceRecord& record = service.record;
    if (record.removing || (deployment.remove_orphans && is_orphan(deployment, service))) continue;
    const auto asked = deployment.spec.services.find(record.project == deployment.project ? record.name : "");
    const bool is_asked = asked != deployment.spec.services.end();
    for (const std::string& claim : is_asked ? Strings{} : claims_of(record.project, record.current.spec))
      owners[claim] = key;
    // One that is given a fixed address, or loses one, gives up those that it has.
    if (is_asked && fixed_addresses(asked->second) != fixed_addresses(record.current.spec)) continue;
    for (const Replica& replica : service.replicas)
      for (const LinkAddress& own : replica.addresses) owners.emplace("the address " + own.address, key);
  }
  for (const auto& [name, spec] : deployment.spec.services) {
    const std::string key = cat(deployment.project, '/', name);
    for (const std::string& claim : claims_of(deployment.project, spec)) {
      const std::string& owner = owners.emplace(claim, key).first->second;
      if (owner != key)
        return about(deployment, name, fail(Status::conflict, "service ", owner, " already has ", claim));
    }
  }
  return {};
}

std::optional<std::pair<std::string, Address>> find_holder(const ServiceMap& services,
                                                           const std::vector<Address>& addresses) {
  for (const Address address : addresses) {
    const auto has_it = [text = address.text()](const Replica& replica) {
      return replica.live() && std::ranges::count(replica.addresses, text, &LinkAddress::address) > 0;
    };
    for (const auto& [key, service] : services)
      if (service.any_replica(has_it)) return std::pair(key, address);
  }
  return std::nullopt;
}

Result<> check_fit_for_cluster(const ReplicaSpec& spec) {
  for (const auto& [name, membership] : spec.networks) {
    const std::string_view key = !membership.ipv4_address.empty()           ? "ipv4_address"
                                 : !membership.ipv6_address.empty()         ? "ipv6_address"
                                 : !pools_of(membership.addressing).empty() ? "ipam"
                                                                            : "";
    if (key.empty()) continue;
    return invalid("network ", name, ": ", key, " is not supported in a cluster, where each node has its own subnet; ",
                   "remove it, or apply the project on one node");
  }
  return {};
}

}  // namespace berth::policy
