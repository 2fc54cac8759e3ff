// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <algorithm>
#include <berth/result.hpp>

namespace berth {

/// A pause that doubles with each failure, up to a limit.
struct BackOff {
  int64_t first_ms = 0;
  int64_t longest_ms = 0;

  /// `earlier` is how many failures came before this one.
  [[nodiscard]] constexpr int64_t ms_after(int earlier) const {
    return std::min(first_ms << std::clamp(earlier, 0, 24), longest_ms);
  }
};

/// While a backend or a node is away.
inline constexpr BackOff outage_back_off{500, 30'000};

/// A backend crashed, hung or answered nonsense.
inline constexpr Cause backend_fault{"backend_fault"};
/// The same, and trying again is unlikely to help: it has hung, or has done so twice in a row.
inline constexpr Cause backend_failing{"backend_failing"};

inline bool is_backend_fault(const Error& error) { return error.is(backend_fault) || error.is(backend_failing); }

/// Whether a failure is the infrastructure's, and so may pass.
inline bool is_outage(const Error& error) {
  return error.status == Status::unavailable || error.status == Status::timed_out;
}

}  // namespace berth
