// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/dns/message.hpp"
#include "support/connection.hpp"

namespace berth {

/// Asks each upstream in turn, from a fresh port, and returns the first answer or else a failure. It blocks.
std::string forward_query(std::string_view packet, const std::vector<Endpoint>& upstreams, dns::Transport transport);

/// Over TCP a message follows its length.
Result<std::string> receive_over_tcp(Connection& connection);
Result<> send_over_tcp(Connection& connection, std::string_view message);

}  // namespace berth
