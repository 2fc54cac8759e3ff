// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/config/compose/compose.hpp"
#include "hosts/berth/build_display.hpp"
#include "hosts/berth/front/client.hpp"

namespace berth {

/// Live on a terminal, and plain elsewhere.
BuildDisplay::Style usual_build_style();

/// Asks for a build, and gives the daemon the files, credentials and agents that it then needs.
Result<BuildResult> run_build(const Client& client, config::BuildSpec spec, BuildDisplay::Style style);

}  // namespace berth
