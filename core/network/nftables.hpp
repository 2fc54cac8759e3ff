// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>

namespace berth::network {

/// Each script is one transaction. Returns what they printed.
Result<std::string> run_nftables(const Strings& scripts, bool show_handles = false);

}  // namespace berth::network
