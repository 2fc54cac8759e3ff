// SPDX-License-Identifier: Apache-2.0
// Capabilities, resource limits, devices and sysctls, from their names.
#pragma once

#include "support/container/confinement.hpp"

namespace berth::container {

/// Docker's defaults, with the changes. Dropping ALL starts from none, and adding ALL from every one that we hold.
Result<uint64_t> resolve_capabilities(const Strings& add, const Strings& drop);

/// Such as CHOWN, for each bit that is set.
Strings capability_names_of(uint64_t capabilities);

/// Checks its sysctls too.
Result<Confinement> confinement_for(const Sandbox& sandbox);

/// The capabilities that the kernel has and this process cannot pass on.
Strings lacking_capabilities();

/// The standard devices, and then those asked for.
Result<std::vector<DeviceNode>> resolve_devices(const std::vector<Device>& devices);
/// Every device of the node's, for a privileged container.
std::vector<DeviceNode> node_devices();

}  // namespace berth::container
