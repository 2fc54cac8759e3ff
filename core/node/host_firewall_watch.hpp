// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/base/event_loop.hpp"
#include "core/network/host_firewall.hpp"
#include "internal/worker_pool.hpp"

namespace berth::node {

/// Keeps berth's exceptions in the machine's own firewall, and knows what that asks. Its programs can take seconds, so
/// they run off the loop. Use it on the loop's thread.
class HostFirewallWatch {
 public:
  HostFirewallWatch(EventLoop& loop, std::function<void()> changed) : loop_(loop), changed_(std::move(changed)) {}

  /// It blocks, since no port may be opened before this is known.
  void start();
  /// The firewall may have changed.
  void look_again();
  /// Waits for a look that is under way. There are no more.
  void stop() { worker_.reset(); }
  [[nodiscard]] const network::HostFirewall& firewall() const { return firewall_; }

 private:
  /// Returns whether anything has changed.
  bool take(const Result<network::HostFirewall>& found, Strings problems);

  EventLoop& loop_;
  std::function<void()> changed_;
  network::HostFirewall firewall_;
  Strings problems_;
  bool looking_ = false;
  bool outdated_ = false;
  EventLoop::Ticket retry_;
  std::optional<WorkerPool> worker_;
};

}  // namespace berth::node
