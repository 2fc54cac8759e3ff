// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>

#include "core/base/event_loop.hpp"

namespace berth::network {

/// Starts a program as core/base/lasting_helper.hpp describes. `more` become its next descriptors.
Result<> start_helper(EventLoop& loop, const Strings& argv, const std::string& folder, const std::vector<int>& more);

}  // namespace berth::network
