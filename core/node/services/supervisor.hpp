// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/node/services/service_table.hpp"
#include "core/runtime/drains.hpp"
#include "core/runtime/health.hpp"

namespace berth::node {

/// Looks after each replica from the start of its instance until it is forgotten: its health check, its hooks, the
/// draining of its connections, and its exit.
class Supervisor {
 public:
  Supervisor(const NodeParts& parts, ServiceTable& services)
      : parts_(parts), services_(services), drains_(parts.loop) {}

  runtime::Instances::Observer observer_of(const std::string& key, const std::string& id);
  /// Stops it if it is live. Either way it is then replaced whatever its restart policy, unless it is stopped.
  void dismiss(policy::Service& service, policy::Replica& replica);
  /// Stops it since the machine is going down. Its restart policy says whether it comes back.
  void shut_down(policy::Replica& replica);
  /// Its backend has just paused it, or let it run again. No health check runs in a pause.
  void set_paused(policy::Service& service, policy::Replica& replica, bool paused);
  /// Its container and its logs go too, unless another of the service's replicas has them. A standalone container
  /// stays.
  void forget(policy::Service& service, const std::string& id);

 private:
  void on_running(policy::Service& service, policy::Replica& replica);
  void on_ended(policy::Service& service, policy::Replica& replica, const ExitRecord& exit);
  void watch_health(const policy::Replica& replica);
  void run_post_start(const policy::Service& service, const policy::Replica& replica);
  void drain(const std::string& key, const std::string& id);
  void stop(const std::string& key, const std::string& id);
  void save_exit(const std::string& key, const std::string& id);
  void note(policy::Service& service, const policy::Replica& replica, std::string_view event);
  [[nodiscard]] backends::Dispatcher& backend_of(const policy::Replica& replica) const;

  const NodeParts& parts_;
  ServiceTable& services_;
  // By instance.
  std::map<std::string, std::unique_ptr<runtime::HealthMonitor>> monitors_;
  std::map<std::string, EventLoop::Ticket> tasks_;  ///< The hooks or the drain that it is in.
  std::map<std::string, EventLoop::Ticket> exit_retries_;
  runtime::Drains drains_;
};

}  // namespace berth::node
