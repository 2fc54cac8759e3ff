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

/// Whether a failure is the infrastructure's, and so may pass.
inline bool is_outage(const Error& error) {
  return error.status == Status::unavailable || error.status == Status::timed_out;
}

}  // namespace berth
