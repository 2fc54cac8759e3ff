// SPDX-License-Identifier: Apache-2.0
#include "core/model/syntax/units.hpp"

#include <array>
#include <cmath>
#include <csignal>
#include <ctime>

#include "support/text.hpp"

namespace berth {
namespace {

/// Whole numbers up to here are exact as doubles, and no real quantity comes near it.
constexpr double largest = 9e15;

/// Takes a decimal number off the front of `text`.
std::optional<double> take_number(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  double number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, std::chars_format::fixed);
  if (error != std::errc{} || end != digits.end()) return std::nullopt;
  text.remove_prefix(digits.size());
  return number;
}

struct TimeUnit {
  std::string_view name;
  double ms;
};
constexpr std::array<TimeUnit, 7> time_units{
    {{"d", 864e5}, {"h", 36e5}, {"m", 6e4}, {"s", 1e3}, {"ms", 1}, {"us", 1e-3}, {"ns", 1e-6}}};

}  // namespace

Result<int64_t> parse_bytes(std::string_view text) {
  std::string_view rest = trim(text);
  const auto number = take_number(rest);
  const std::string unit = lower(trim(rest));
  double scale = unit.empty() || unit == "b" ? 1 : 0;
  double power = 1;
  for (const char prefix : std::string_view("kmgtp")) {
    power *= 1024;
    if (unit == cat(prefix) || unit == cat(prefix, 'b') || unit == cat(prefix, "ib")) scale = power;
  }
  if (!number || scale == 0 || *number * scale > largest) return invalid(quote(text), " is not a size like 512m or 2g");
  return static_cast<int64_t>(*number * scale);
}

Result<int64_t> parse_duration_ms(std::string_view text) {
  const Error malformed = invalid(quote(text), " is not a duration like 30s or 1h30m");
  const std::string written = cat(trim(text), consists_of(trim(text), "0123456789.") ? "s" : "");
  std::string_view rest = written;
  double total = 0;
  do {
    const auto number = take_number(rest);
    const std::string_view name = rest.substr(0, rest.find_first_of("0123456789."));
    rest.remove_prefix(name.size());
    double scale = 0;
    for (const TimeUnit& unit : time_units) scale = unit.name == name ? unit.ms : scale;
    if (name == "w") scale = 7 * time_units[0].ms;
    if (name == "\u00B5s" || name == "\u03BCs") scale = 1e-3;
    if (!number || scale == 0) return malformed;
    total += *number * scale;
  } while (!rest.empty());
  // A century, which still fits a clock's count of nanoseconds.
  if (total > 36500 * time_units[0].ms) return invalid(quote(text), " is too long a time");
  return static_cast<int64_t>(std::ceil(total));
}

Result<int64_t> parse_time_ms(std::string_view text, int64_t now_ms) {
  if (const auto ms = parse_duration_ms(text))
    return consists_of(text, "0123456789.") ? *ms : std::max<int64_t>(0, now_ms - *ms);
  const std::string written(text);
  for (const char* format : {"%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M", "%Y-%m-%d"}) {
    tm date{};
    const char* end = ::strptime(written.c_str(), format, &date);
    if (end == nullptr) continue;
    std::string_view rest = end;
    const double fraction = rest.starts_with('.') ? take_number(rest).value_or(0) : 0;
    tm zone{};
    if (!rest.empty() && ::strptime(rest.data(), "%z", &zone) != written.c_str() + written.size()) continue;
    return std::max<int64_t>(0, (::timegm(&date) - zone.tm_gmtoff) * 1000 + std::llround(fraction * 1000));
  }
  return invalid(quote(text), " is not a time like 10m or 2026-01-31T09:30:00Z");
}

Result<int64_t> parse_cpu_millis(std::string_view text) {
  std::string_view rest = trim(text);
  const auto cores = take_number(rest);
  if (!cores || !rest.empty() || *cores > 1e6) return invalid(quote(text), " is not a number of cores like 0.5 or 2");
  return *cores > 0 ? std::max<int64_t>(1, std::llround(*cores * 1000)) : 0;
}

Result<int> parse_signal(std::string_view text) {
  std::string name = upper(text);
  if (name.starts_with("SIG")) name.erase(0, 3);
  for (int signal = 1; signal <= SIGRTMAX; ++signal) {
    const char* known = ::sigabbrev_np(signal);
    const bool real_time =
        signal >= SIGRTMIN && (name == cat("RTMIN+", signal - SIGRTMIN) || name == cat("RTMAX-", SIGRTMAX - signal));
    if (name == cat(signal) || (known != nullptr && name == known) || real_time) return signal;
  }
  if (name == "RTMIN" || name == "RTMAX") return name == "RTMIN" ? SIGRTMIN : SIGRTMAX;
  return invalid(quote(text), " is not a signal like TERM or 15");
}

std::optional<NumberRange> parse_number_range(std::string_view written) {
  const auto [first_text, last_text] = cut(written, '-');
  const auto first = parse_integer<uint16_t>(first_text);
  const auto last = last_text ? parse_integer<uint16_t>(*last_text) : first;
  if (!first || !last || *last < *first) return std::nullopt;
  return NumberRange{*first, *last};
}

std::string format_bytes(int64_t bytes) {
  if (bytes < 1024) return cat(bytes, " B");
  size_t power = 0;
  for (; bytes >= (int64_t{1} << 20) && power < 3; ++power) bytes /= 1024;
  return cat(bytes / 1024, '.', bytes % 1024 * 10 / 1024, ' ', "KMGT"[power], "iB");
}

std::string format_duration(int64_t ms) {
  for (const TimeUnit& unit : time_units) {
    const auto size = static_cast<int64_t>(unit.ms);
    if (size > 1 && ms >= size) return cat(ms / size, unit.name);
  }
  return cat(ms, "ms");
}

}  // namespace berth
