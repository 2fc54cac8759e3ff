// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/model/ports.hpp"

namespace berth {

/// A chain of a machine's own firewall that refuses connections by default, as far as it takes to tell a user of a
/// closed port.
struct InputPolicy {
  std::string tool;   ///< ufw, firewalld, nft, or one of the iptables programs.
  std::string chain;  ///< As the last two name it.
  bool ipv4 = true;
  bool ipv6 = true;
  ServicePorts open;  ///< Those that some rule allows by number, as `published`.

  bool operator==(const InputPolicy&) const = default;
  void fields(auto& field) {
    BERTH_FIELDS(field.required, tool, chain, ipv4, ipv6);
    field.optional("open", open);
  }
};
using InputPolicies = std::vector<InputPolicy>;

/// For each of the ports that other machines are meant to reach and no rule allows: that, and the command to run.
Strings advice_on(const ServicePorts& ports, const InputPolicies& policies);

}  // namespace berth
