// SPDX-License-Identifier: Apache-2.0
// The firewall rules and the names that follow from the state of the services.
#pragma once

#include "core/dns/mesh_view.hpp"
#include "core/network/egress_filter.hpp"
#include "core/network/firewall_state.hpp"
#include "core/policy/services/service.hpp"

namespace berth::network {

/// By owner_key().
using OwnedAddresses = std::map<std::string, std::set<Address>>;
/// A service, and a subnet as a LinkAddress has it.
inline std::string owner_key(const std::string& service, const std::string& subnet) {
  return subnet.empty() ? service : cat(service, ' ', subnet);
}

/// Whether any replica is ready for traffic, on this node or another.
bool is_served(const policy::Service& service, const dns::MeshView& mesh);

FirewallState firewall_for(const policy::ServiceMap& services, const dns::MeshView& mesh, const OwnedAddresses& owned);

/// Whether all that has changed is that replicas have become ready, and more are about to. That can wait a moment.
bool only_some_join(const policy::ServiceMap& services, const std::vector<Redirect>& before,
                    const std::vector<Redirect>& after);

/// Without the node's own settings.
dns::NameTable names_for(const policy::ServiceMap& services, const dns::MeshView& mesh);
/// As a NameTable has them.
std::map<std::string, Strings> allowed_names_for(const policy::ServiceMap& services, const Restrictions& restrictions);

/// A replica that has an address, and is neither ended nor told to stop.
struct Resident {
  int replica = 1;
  std::string address;
  std::string container;
  std::string hostname;
  bool ready = false;
  bool serving = false;
  std::string address6;
};

/// What a service and these replicas of it are called on one of its networks. `ready_slots` are the numbers of its
/// replicas that have a ready container anywhere.
dns::NameEntry name_entry(const ServiceRecord& record, const std::string& network, const Membership& membership,
                          std::span<const Resident> residents, const std::set<int>& ready_slots);

}  // namespace berth::network
