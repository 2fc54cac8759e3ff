// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/times.hpp"

#include "core/base/clock.hpp"
#include "core/base/utc.hpp"
#include "core/model/syntax/units.hpp"
#include "support/text.hpp"

namespace berth::api::docker {

std::string format_moment(int64_t ns) { return ns > 0 ? format_utc(ns) : "0001-01-01T00:00:00Z"; }

Result<std::optional<int64_t>> parse_moment(std::string_view text) {
  if (text.empty() || text == "0") return std::nullopt;
  const auto [whole, fraction] = cut(text, '.');
  const std::string nine_digits = cat(fraction.value_or(""), "000000000").substr(0, 9);
  const auto seconds = parse_integer<int64_t>(whole);
  if (seconds && consists_of(cat(fraction.value_or(""), '0'), "0123456789")) {
    // Go's zero time is far before the epoch.
    const int64_t bounded = std::clamp<int64_t>(*seconds, 0, INT64_MAX / ns_per_second - 1);
    return bounded * ns_per_second + *parse_integer<int64_t>(nine_digits);
  }
  return std::min(BERTH_TRY(parse_time_ms(text, now_ms())), INT64_MAX / ns_per_ms) * ns_per_ms;
}

}  // namespace berth::api::docker
