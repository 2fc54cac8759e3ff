#pragma once

#include "core/backends/registry.hpp"
#include "core/model/service_state.hpp"

namespace berth {

/// The service's check over the image's, with defaults filled in. Nothing if there is no check to run.
std::optional<HealthCheck> resolve_health(const std::optional<HealthCheck>& asked,
                                          const std::optional<HealthCheck>& image);

/// Runs one instance's health check, again and again, for as long as it is held. Use it on the loop's thread.
class HealthMonitor : public std::enable_shared_from_this<HealthMonitor> {
 public:
  HealthMonitor(EventLoop& loop, Dispatcher& backend, const ReplicaRecord& replica,
                std::function<void(Health)> changed);
  HealthMonitor(const HealthMonitor&) = delete;
  HealthMonitor& operator=(const HealthMonitor&) = delete;
  ~HealthMonitor() { hang_up(); }

  void check();

 private:
  void hang_up();
  void conclude(std::optional<bool> passed);

  EventLoop& loop_;
  Dispatcher& backend_;
  HealthCheck settings_;
  ExecRequest request_;
  std::function<void(Health)> changed_;
  Health health_;
  int64_t started_ms_;
  int64_t last_counted_ms_;
  int failures_ = 0;
  int64_t eager_delay_ms_ = 50;
  SharedFd control_;
  EventLoop::Ticket timer_;
};

}  // namespace berth
