// SPDX-License-Identifier: Apache-2.0
// The default seccomp profile, by the names of its calls. Both the BPF program and an OCI configuration are made from
// it.
#pragma once

#include <berth/start.hpp>

namespace berth::container {

/// Holds when the call's first argument has this value: under the mask, if there is one.
struct FirstArgument {
  uint64_t value = 0;
  uint64_t mask = 0;
};

/// A call that no rule covers fails with ENOSYS, not EPERM: programs try new calls first, and fall back only on ENOSYS.
struct SeccompRule {
  Strings calls;
  bool allowed = true;  ///< Otherwise they fail with EPERM.
  std::optional<FirstArgument> only_if;
};

/// `rare_sockets` is as in Confinement.
std::vector<SeccompRule> seccomp_rules(uint64_t capabilities, bool rare_sockets);

/// Those of the capabilities that change the rules.
uint64_t seccomp_capabilities(uint64_t capabilities);

/// The number of an allowed call that libseccomp may be too old to name, where every architecture has the same.
std::optional<uint32_t> recent_call_number(std::string_view name);

}  // namespace berth::container
