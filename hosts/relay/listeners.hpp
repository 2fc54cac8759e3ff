// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/model/protocol/relay.hpp"
#include "hosts/relay/datagram_flows.hpp"
#include "hosts/relay/streams.hpp"

namespace berth::relay {

/// A socket for each published port.
class Listeners {
 public:
  Listeners(Poller& poller, Streams& streams, DatagramFlows& flows)
      : poller_(poller), streams_(streams), flows_(flows) {}

  /// Closes those that are no longer wanted before it binds any. Returns what a Report has as failures.
  StringMap hold(const Holdings& holdings);
  /// One of the relay that this one replaces.
  void adopt(SharedFd socket);
  [[nodiscard]] std::vector<SharedFd> sockets() const;

 private:
  struct Key {
    Endpoint endpoint;
    int type = 0;
    bool both_families = false;
    auto operator<=>(const Key&) const = default;
  };

  Result<> open(const Key& key);
  void serve(const Key& key, SharedFd socket);

  Poller& poller_;
  Streams& streams_;
  DatagramFlows& flows_;
  std::map<Key, SharedFd> sockets_;
};

}  // namespace berth::relay
