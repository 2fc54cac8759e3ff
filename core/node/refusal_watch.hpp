// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/base/event_loop.hpp"
#include "core/network/firewall_state.hpp"
#include "core/network/refusal_log.hpp"
#include "core/policy/services/status.hpp"

namespace berth::node {

/// Remembers, for ten minutes, the connections to the node that were refused for want of host access.
class RefusalWatch {
 public:
  /// `changed` runs when an address joins or leaves those that were refused.
  RefusalWatch(EventLoop& loop, const network::FirewallState& firewall, std::function<void()> changed)
      : loop_(loop), firewall_(firewall), changed_(std::move(changed)) {}

  void start();
  [[nodiscard]] bool is_listening() const { return listening_; }
  [[nodiscard]] const policy::RefusedPorts& refused() const { return refused_; }

 private:
  void note(const network::RefusedConnection& refusal);

  EventLoop& loop_;
  const network::FirewallState& firewall_;
  std::function<void()> changed_;
  bool listening_ = false;
  policy::RefusedPorts refused_;
  std::map<std::string, EventLoop::Ticket> expiries_;
};

}  // namespace berth::node
