// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/network/firewall_state.hpp"
#include "core/policy/services/service.hpp"

namespace berth::network {

/// Where each published port leads, in the order in which the rules are to be tried.
std::vector<Forward> forwards_for(const policy::ServiceMap& services);

}  // namespace berth::network
