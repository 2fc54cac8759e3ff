// SPDX-License-Identifier: Apache-2.0
// The `code` of an error in the API.
#pragma once

#include "support/json.hpp"

namespace berth {

/// In the order of the ABI's statuses, from BERTH_FAILED.
inline constexpr std::array<std::string_view, 8> error_codes{"failed",      "invalid",     "not_found", "conflict",
                                                             "unsupported", "unavailable", "timed_out", "cancelled"};

inline std::string_view code_of(Status status) { return error_codes.at(static_cast<size_t>(status) - BERTH_FAILED); }

/// An unknown code is Status::failed.
inline Status status_of_code(std::string_view code) {
  const auto index = std::ranges::find(error_codes, code) - error_codes.begin();
  return status_from(static_cast<berth_status>(BERTH_FAILED + index));
}

/// The caller may not do that. The cause's name is the code.
inline constexpr Cause forbidden{"forbidden"};
inline Error forbid(const auto&... why) { return fail(Status::failed, why...).because(forbidden); }

/// The error that a reply holds.
inline Error error_in(const Json& reply) {
  const Json& error = reply["error"];
  if (error["code"].string() == forbidden.name) return forbid(error["message"].string());
  return fail(status_of_code(error["code"].string()), error["message"].string());
}

}  // namespace berth
