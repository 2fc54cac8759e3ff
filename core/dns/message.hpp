// SPDX-License-Identifier: Apache-2.0
// DNS messages, as far as the resolver needs them (RFC 1035 and 6891).
#pragma once

#include "core/dns/names.hpp"

namespace berth::dns {

enum class Transport { udp, tcp };

/// What to do about one packet: send `reply`, or else pass it to `upstreams`, or with neither drop it.
struct Handling {
  std::string reply;
  std::vector<Endpoint> upstreams;
  bool grant = false;  ///< As in Verdict.
};

/// `turn` picks which address comes first.
Handling handle_query(const Names& names, Address source, std::string_view packet, Transport transport, size_t turn);

/// Those of the A and AAAA records among a reply's answers.
std::vector<Address> addresses_in(std::string_view reply);

/// Whether an upstream's reply leaves the question to the next.
bool declines_to_answer(std::string_view reply);

/// Whether it is NXDOMAIN.
bool denies_the_name(std::string_view reply);

/// For a query that handle_query() passed on, when no upstream answers.
std::string server_failure(std::string_view packet);

}  // namespace berth::dns
