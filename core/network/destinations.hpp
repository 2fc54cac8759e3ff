// SPDX-License-Identifier: Apache-2.0
// Which of a service's replicas its traffic may go to.
#pragma once

#include "core/policy/services/service.hpp"

namespace berth::network {

inline bool on_network(const policy::Replica& replica) { return replica.live() && !replica.address.empty(); }

inline bool is_resident(const policy::Replica& replica) { return on_network(replica) && !replica.dismissed; }

/// Where traffic could go: to a replica of this node's, or else to an address on another node.
struct Destination {
  std::string address;
  const policy::Replica* replica = nullptr;

  /// Its address in a subnet as a LinkAddress has it, if it has one. In the node's own, its first will do.
  [[nodiscard]] std::string address_in(std::string_view subnet) const {
    for (const LinkAddress& own : replica != nullptr ? std::span(replica->addresses) : std::span<const LinkAddress>())
      if (own.subnet == subnet) return own.address;
    return subnet.empty() ? address : "";
  }
};

struct Destinations {
  std::vector<Destination> ready;
  std::vector<Destination> others;

  void add(const policy::Service& service, const policy::Replica& replica) {
    if (replica.ready()) {
      ready.push_back({replica.address, &replica});
    } else if (service.record.policy.traffic == Traffic::running || replica.serving()) {
      others.push_back({replica.address, &replica});
    }
  }
  [[nodiscard]] const std::vector<Destination>& best() const { return ready.empty() ? others : ready; }
};

}  // namespace berth::network
