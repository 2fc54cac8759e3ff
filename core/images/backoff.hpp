// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <algorithm>
#include <chrono>
#include <optional>

namespace berth::images {

/// How long to wait after each of a run of failures, and when to give up.
class Backoff {
 public:
  using Clock = std::chrono::steady_clock;

  /// `limit` counts from the first failure.
  explicit Backoff(Clock::duration limit) : limit_(limit) {}

  /// Nothing once the limit has passed.
  std::optional<Clock::duration> after_failure(Clock::time_point now) {
    first_failure_ = std::min(first_failure_, now);
    const Clock::duration failing_for = now - first_failure_;
    if (failing_for >= limit_) return std::nullopt;
    return std::min(std::clamp(failing_for, shortest, longest), limit_ - failing_for);
  }

  void after_progress() { first_failure_ = Clock::time_point::max(); }

 private:
  static constexpr Clock::duration shortest = std::chrono::milliseconds(100);
  static constexpr Clock::duration longest = std::chrono::seconds(5);

  Clock::duration limit_;
  Clock::time_point first_failure_ = Clock::time_point::max();
};

}  // namespace berth::images
