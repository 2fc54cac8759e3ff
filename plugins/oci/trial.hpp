// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "orders.hpp"

namespace berth::oci {

/// What a container that the runtime has really run could see.
struct Trial {
  bool own_kernel = false;
  bool own_processes = false;
  bool filtered = false;
  bool writes_reach_root = false;
  bool in_cgroup = false;  ///< The one that it was given.
};

/// Has the shim run the init, with no keeper. The order's plan must have no layers and the init as its program.
Result<Trial> run_container_trial(const std::string& shim, const StartOrder& order, const container::Cgroups& cgroups,
                                  const Deadline& deadline);

/// What the operator can do about a trial that failed.
std::string remedy_for(const Runtime& runtime);

}  // namespace berth::oci
