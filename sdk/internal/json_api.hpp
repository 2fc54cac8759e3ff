// The C view of Json, which a host lends to its plugins.
#pragma once

#include "support/json.hpp"

namespace berth {

using detail::json_api;
using detail::lend;

/// The value behind a handle that lend() gave out in this program.
Json& borrowed(berth_json* json);
const Json& borrowed(const berth_json* json);

}  // namespace berth
