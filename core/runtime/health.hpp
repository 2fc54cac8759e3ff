// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/model/service_state.hpp"
#include "core/policy/services/service.hpp"
#include "core/runtime/commands.hpp"

namespace berth::runtime {

/// What the checks so far say of an instance.
struct HealthReading {
  Health health = Health::starting;
  /// Only early checks have passed, if any. They may have met the temporary server of a database's first start.
  bool unconfirmed = false;
  std::string failure;  ///< Of the last check, while it is unhealthy.

  bool operator==(const HealthReading&) const = default;
};

/// When to check, and what follows from each check. Docker's schedule alone can fail an instance or confirm it. Until
/// it is healthy it is also checked early, so that it gets its traffic as soon as it can. Its times are a steady
/// clock's.
class HealthSchedule {
 public:
  HealthSchedule(HealthCheck settings, HealthReading reading, int64_t started_ms);

  /// Takes the outcome of the check that began at `began_ms`, and returns how long to wait for the next.
  int64_t note(const CommandOutcome& outcome, int64_t began_ms, int64_t now_ms);
  [[nodiscard]] const HealthReading& reading() const { return reading_; }
  [[nodiscard]] int failures() const { return failures_; }

 private:
  [[nodiscard]] bool in_start_period(int64_t now_ms) const;
  [[nodiscard]] int64_t period(int64_t now_ms) const;

  HealthCheck settings_;
  HealthReading reading_;
  int64_t started_ms_;
  int64_t due_ms_;  ///< Of the next check on Docker's schedule.
  int failures_ = 0;
  int64_t early_delay_ms_ = 50;
};

/// Runs one instance's health check, again and again, for as long as it is held. Use it on the loop's thread.
class HealthMonitor {
 public:
  using Checked = std::function<void(policy::CheckRun run, int failures_in_a_row)>;

  HealthMonitor(EventLoop& loop, backends::Dispatcher& backend, const ReplicaRecord& replica,
                std::function<void(const HealthReading&)> changed, Checked checked);
  HealthMonitor(const HealthMonitor&) = delete;
  HealthMonitor& operator=(const HealthMonitor&) = delete;

 private:
  void check();

  EventLoop& loop_;
  backends::Dispatcher& backend_;
  ExecRequest request_;
  std::chrono::milliseconds timeout_;
  HealthSchedule schedule_;
  std::function<void(const HealthReading&)> changed_;
  Checked checked_;
  EventLoop::Ticket next_;
};

}  // namespace berth::runtime
