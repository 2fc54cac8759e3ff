// SPDX-License-Identifier: Apache-2.0
// The kernel's firewall, through the program nft. Its library is GPL-2.0-only, so it must stay out of our processes.
#pragma once

#include <berth/start.hpp>

namespace berth::network {

/// The script is one transaction. Returns what it printed.
Result<std::string> run_nftables(std::string_view script, bool show_handles = false);

/// A number that each transaction raises by one, whoever makes it. Reading it costs far less than running nft.
std::optional<uint32_t> nftables_generation();

}  // namespace berth::network
