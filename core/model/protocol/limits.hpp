// SPDX-License-Identifier: Apache-2.0
// What one request to the API may hold.
#pragma once

#include <cstddef>

namespace berth {

/// Twice the longest command line and environment that Linux takes by default.
inline constexpr size_t max_json_bytes = size_t{4} << 20;
inline constexpr size_t max_json_values = 200'000;
/// Of one workload, or in one file of them.
inline constexpr size_t max_variables = 10'000;

}  // namespace berth
