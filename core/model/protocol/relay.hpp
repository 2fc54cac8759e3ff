// SPDX-License-Identifier: Apache-2.0
// What berthd and berth-relay say to each other. A relay outlives its daemon, so these only ever gain optional fields.
//
// The relay holds the published ports, and passes on the IPv6 traffic that the kernel cannot: that for a container with
// only IPv4, and that to ::1. It knows no container. It connects to the same port at a loopback address, and the
// firewall leads that to a replica like any other connection from the node.
#pragma once

#include <berth/start.hpp>

#include "core/model/syntax/address.hpp"
#include "internal/fields.hpp"

namespace berth::relay {

/// 127.64.0.0/10. The relay connects to one of these, which stands for the address that the port is published on.
inline constexpr Subnet entrances{{0x7F400000}, 10};
/// 127.128.0.0/10. It connects from one of these, which stands for the client.
inline constexpr Subnet sources{{0x7F800000}, 10};
/// 240.128.0.0/10. The firewall turns each source into one of these. They are reserved, so no real client has one,
/// and they are not among the private addresses that servers trust.
inline constexpr Subnet stand_ins{{0xF0800000}, 10};

/// Any build gives the same one.
Address entrance_for(std::string_view host_ip);
/// The clients of one /64 share 16 addresses, so that none can escape a ban by changing its own.
Address source_for(Address client);

struct HeldPorts {
  std::string address;  ///< Empty is every address of both families.
  Protocol protocol = Protocol::tcp;
  uint16_t first = 0;
  int count = 1;

  bool operator==(const HeldPorts&) const = default;
  void fields(auto& field) {
    BERTH_FIELDS(field.required, protocol, first, count);
    field.optional("address", address);
  }
};

/// By service.
using Holdings = std::map<std::string, std::vector<HeldPorts>>;

/// Each replaces the last. The relay answers with a Report.
struct Order {
  Holdings holdings;
  bool quit = false;       ///< It lets go of all, and ends when its connections have.
  bool hand_over = false;  ///< Likewise, but it first sends its sockets, in Reports, and an empty one after them.

  void fields(auto& field) { BERTH_FIELDS(field.optional, holdings, quit, hand_over); }
};

/// Also its first message on a connection.
struct Report {
  std::string program;  ///< As identity_of_file() gives it.
  int64_t network_namespace = 0;
  StringMap failures;  ///< By service.
  std::vector<SharedFd> sockets;

  void fields(auto& field) { BERTH_FIELDS(field.optional, program, network_namespace, failures, sockets); }
};

}  // namespace berth::relay
