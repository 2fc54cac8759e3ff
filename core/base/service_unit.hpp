// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <string_view>

namespace berth {

/// Tells the service manager, if there is one, of a state such as "READY=1".
void notify_service_manager(std::string_view state);

}  // namespace berth
