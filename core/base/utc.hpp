// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <array>
#include <berth/result.hpp>
#include <ctime>

namespace berth {

/// RFC 3339 with nine decimals, from nanoseconds since the Unix epoch.
inline std::string format_utc(int64_t ns) {
  constexpr int64_t second = 1'000'000'000;
  const std::time_t seconds = ns / second;
  std::tm parts{};
  std::array<char, 32> date{};
  (void)std::strftime(date.data(), date.size(), "%FT%T", ::gmtime_r(&seconds, &parts));
  return cat(date.data(), '.', cat(second + ns % second).substr(1), 'Z');
}

}  // namespace berth
