// The `code` of an error in the API.
#pragma once

#include <array>

#include "support/json.hpp"

namespace berth {

/// In the order of the ABI's statuses, from BERTH_FAILED.
inline constexpr std::array<std::string_view, 8> error_codes{"failed",      "invalid",     "not_found", "conflict",
                                                             "unsupported", "unavailable", "timed_out", "cancelled"};

inline std::string_view code_of(Status status) { return error_codes.at(static_cast<size_t>(status) - BERTH_FAILED); }

inline Status status_of_code(std::string_view code) {
  for (berth_status status = BERTH_FAILED; status <= BERTH_CANCELLED; ++status) {
    if (code_of(status_from(status)) == code) return status_from(status);
  }
  return Status::failed;
}

/// The error that a reply holds.
inline Error error_in(const Json& reply) {
  return fail(status_of_code(reply["error"]["code"].string()), reply["error"]["message"].string());
}

}  // namespace berth
