// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/node/node.hpp"

namespace berth {

/// `berthd --stop-workloads`. It takes the daemon's place, so it works whether or not that was running, and neither a
/// client nor a controller can start anything meanwhile.
Result<> stop_workloads(const std::string& path, const node::NodeProcess& process);

}  // namespace berth
