// SPDX-License-Identifier: Apache-2.0
// Planted bugs. Each shows that a check of the simulation or of the crash campaign can fail.
#pragma once

#include <string_view>

namespace berth {

/// Whether to commit the bug of this name here. It is always false, unless berth was built with BERTH_FAILPOINTS, and
/// the variable BERTH_FAILPOINT has the name.
bool failpoint(std::string_view name);

}  // namespace berth
