// SPDX-License-Identifier: Apache-2.0
// Whether bwrap can do the job on this node.
#pragma once

#include <berth/operations.hpp>

namespace berth::bubblewrap {

/// Ready, or else with a reason and a remedy. It lists no features.
ProbeReply try_bwrap(const std::string& bwrap, const Deadline& deadline);

}  // namespace berth::bubblewrap
