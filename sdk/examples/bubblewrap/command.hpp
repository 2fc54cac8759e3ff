// SPDX-License-Identifier: Apache-2.0
// bwrap's command line.
#pragma once

#include "plan.hpp"

namespace berth::bubblewrap {

/// Builds the sandbox and runs the init in it. The root, the binds' sources and the tmpfs folders must exist by then.
Strings command_for(const Plan& plan);

}  // namespace berth::bubblewrap
