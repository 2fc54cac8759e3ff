// SPDX-License-Identifier: Apache-2.0
// The C view of Json, which a host lends to its plugins.
#pragma once

#include "support/json.hpp"

namespace berth {

using detail::json_api;
using detail::lend;

/// The value behind a handle that lend() gave out in this program.
Json& borrowed(berth_json* json);
const Json& borrowed(const berth_json* json);

/// Why set_parsed last failed on this thread, which it cannot tell its caller. Empty if it has not since the last take.
std::string take_parse_failure();

}  // namespace berth
