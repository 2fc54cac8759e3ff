// SPDX-License-Identifier: Apache-2.0
// Moments as Docker's API writes them. All are in nanoseconds since the Unix epoch.
#pragma once

#include <berth/result.hpp>

namespace berth::api::docker {

inline constexpr int64_t ns_per_ms = 1'000'000;
inline constexpr int64_t ns_per_second = 1'000'000'000;

/// RFC 3339 in UTC, with nine decimals. Zero is "never", which Go writes as the first moment of the year 1.
std::string format_moment(int64_t ns);

/// SECONDS[.FRACTION], a date, or a duration before now. An empty text and 0 are no moment.
Result<std::optional<int64_t>> parse_moment(std::string_view text);

}  // namespace berth::api::docker
