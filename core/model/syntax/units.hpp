// SPDX-License-Identifier: Apache-2.0
// Quantities as people write them.
#pragma once

#include <berth/result.hpp>
#include <cstdint>

namespace berth {

/// Such as 512, 64k, 1.5g or 2GiB. Every unit is a power of 1024, as in Docker.
Result<int64_t> parse_bytes(std::string_view text);
/// Such as 90s, 1h30m or 250ms. A bare number is seconds.
Result<int64_t> parse_duration_ms(std::string_view text);
/// A moment, in milliseconds since the Unix epoch: a duration before `now_ms`, seconds since the epoch, or a date such
/// as 2026-01-31 or 2026-01-31T09:30:00+01:00. Without a zone it is UTC.
Result<int64_t> parse_time_ms(std::string_view text, int64_t now_ms);
/// Cores, such as 0.5, in thousandths.
Result<int64_t> parse_cpu_millis(std::string_view text);
/// Such as TERM, SIGTERM, 15 or SIGRTMIN+3.
Result<int> parse_signal(std::string_view text);
using NumberRange = std::pair<int, int>;
/// FIRST[-LAST], of 16 bits each. It must not fall.
std::optional<NumberRange> parse_number_range(std::string_view written);

std::string format_bytes(int64_t bytes);
/// In its largest unit, such as "3m".
std::string format_duration(int64_t ms);

}  // namespace berth
