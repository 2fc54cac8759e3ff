// SPDX-License-Identifier: Apache-2.0
// Which addresses a container is to have, and which subnets and fixed addresses cannot be had. All of it is pure.
#pragma once

#include "core/policy/resources/catalog.hpp"
#include "core/policy/services/apply.hpp"

namespace berth::policy {

/// Those from which a node serves the networks that have none of their own.
struct NodeSubnets {
  Subnet ipv4;
  Subnet ipv6;
};

struct AddressRequest {
  Pool pool;
  std::optional<Address> fixed;
  Strings networks;
  bool of_node = false;

  [[nodiscard]] LinkAddress with(Address address) const;
};

/// One for each subnet that its networks use, in the order of LinkAddresses. The spec must be resolved.
std::vector<AddressRequest> address_requests(const std::string& project, const ReplicaSpec& spec,
                                             const NodeSubnets& node);
/// The least that one of its networks asks for, or zero.
int mtu_of(const ReplicaSpec& spec);

/// Whether the network can give what the membership asks for.
Result<> check_fixed_addresses(const Membership& membership);
/// Fails if another network has a subnet that overlaps one of this one's.
Result<> check_subnets(const NetworkRecord& network, const Catalog& catalog);
/// Fails if two services would have one address, once the resolved request is applied.
Result<> check_address_clashes(const Deployment& deployment, const ServiceMap& services);
/// The key of a service that has a live replica at one of these addresses, with that address.
std::optional<std::pair<std::string, Address>> find_holder(const ServiceMap& services,
                                                           const std::vector<Address>& addresses);

/// The mesh routes only the nodes' own subnets.
Result<> check_fit_for_cluster(const ReplicaSpec& spec);

}  // namespace berth::policy
