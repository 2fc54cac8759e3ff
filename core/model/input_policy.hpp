// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/model/ports.hpp"

namespace berth {

/// A machine's own firewall that refuses connections by default, as far as it takes to tell a user of a closed port.
struct InputPolicy {
  std::string tool;   ///< ufw, firewalld, nft, or one of the iptables programs.
  std::string chain;  ///< As the last two name it.
  ServicePorts open;  ///< Those that some rule allows by number, as `published`.

  /// For each of the ports that other machines are meant to reach and no rule allows: that, and the command to run.
  [[nodiscard]] Strings advice_on(const ServicePorts& ports) const;

  bool operator==(const InputPolicy&) const = default;
  void fields(auto& field) {
    field.required("tool", tool);
    BERTH_FIELDS(field.optional, chain, open);
  }
};

}  // namespace berth
