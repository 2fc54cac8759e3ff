// SPDX-License-Identifier: Apache-2.0
// The firewall rules and the names that follow from the state of the services.
#pragma once

#include "core/dns/mesh_view.hpp"
#include "core/network/firewall.hpp"
#include "core/policy/services/service.hpp"

namespace berth::network {

/// By service.
using OwnedAddresses = std::map<std::string, std::set<Address>>;

/// Whether any replica is ready for traffic, on this node or another.
bool is_served(const policy::Service& service, const dns::MeshView& mesh);

FirewallState firewall_for(const policy::ServiceMap& services, const dns::MeshView& mesh, const OwnedAddresses& owned);

/// Without the node's own settings.
/// Whether all that has changed is that replicas have become ready, and more are about to. That can wait a moment.
bool only_some_join(const policy::ServiceMap& services, const std::vector<Redirect>& before,
                    const std::vector<Redirect>& after);
dns::NameTable names_for(const policy::ServiceMap& services, const dns::MeshView& mesh);

/// A replica that has an address, and is neither ended nor told to stop.
struct Resident {
  int replica = 1;
  std::string address;
  std::string container;
  std::string hostname;
  bool ready = false;
  bool serving = false;
};

/// What a service and these replicas of it are called on one of its networks. `ready_slots` are the numbers of its
/// replicas that have a ready container anywhere.
dns::NameEntry name_entry(const ServiceRecord& record, const std::string& network, const Membership& membership,
                          std::span<const Resident> residents, const std::set<int>& ready_slots);

}  // namespace berth::network
