// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <map>

#include "core/model/syntax/address.hpp"
#include "hosts/relay/poller.hpp"

namespace berth::relay {

/// The UDP flows that are being passed on. Each client has a socket of its own, to which its replies come.
class DatagramFlows {
 public:
  explicit DatagramFlows(Poller& poller) : poller_(poller) {}

  /// Passes some of what waits at the listener to `entrance`.
  void receive(int listener, const Endpoint& entrance);
  /// Before the listener is closed.
  void end_all_of(int listener);
  void end_idle();

 private:
  struct Key {
    int listener = -1;
    Endpoint client;
    Address own;  ///< Replies must come from the address that it sent to.
    auto operator<=>(const Key&) const = default;
  };
  struct Flow {
    Fd socket;
    Deadline idle;
  };
  using Flows = std::map<Key, Flow>;

  void send(const Key& key, const Endpoint& entrance, std::string_view data);
  static void reply(Flows::iterator flow);
  Flows::iterator end(Flows::iterator flow);

  Poller& poller_;
  Flows flows_;
};

}  // namespace berth::relay
