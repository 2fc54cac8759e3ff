// Capabilities, resource limits, devices and sysctls, from their names.
#pragma once

#include "plugins/native/plan.hpp"

namespace berth::native {

/// Docker's defaults, with the changes. Dropping ALL starts from none, and adding ALL from every one that we hold.
Result<uint64_t> resolve_capabilities(const Strings& add, const Strings& drop);

Result<std::vector<ResourceLimit>> resolve_limits(const std::map<std::string, Ulimit>& ulimits);

/// The standard devices, and then those asked for.
Result<std::vector<DeviceNode>> resolve_devices(const std::vector<Device>& devices);
/// Every device of the node's, for a privileged container.
std::vector<DeviceNode> node_devices();

/// Refuses those that would change the node itself.
Result<> check_sysctls(const Sandbox& sandbox);

}  // namespace berth::native
