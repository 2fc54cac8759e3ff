// berth's nftables table.
#pragma once

#include "core/model/address.hpp"

namespace berth {

/// Every instance's link has a name that begins so.
inline constexpr std::string_view instance_link_prefix = "bth";

/// Replaces the whole table in one transaction.
Result<> install_firewall(const Subnet& subnet);
Result<> remove_firewall();

}  // namespace berth
