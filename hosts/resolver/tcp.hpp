// SPDX-License-Identifier: Apache-2.0
// Queries over TCP. Each call blocks.
#pragma once

#include "core/dns/message.hpp"
#include "support/connection.hpp"

namespace berth {

/// Asks each upstream in turn, and returns the first answer or else a failure.
std::string forward_over_tcp(std::string_view packet, const std::vector<Endpoint>& upstreams);

/// A message follows its length.
Result<std::string> receive_over_tcp(Connection& connection);
Result<> send_over_tcp(Connection& connection, std::string_view message);

}  // namespace berth
