// SPDX-License-Identifier: Apache-2.0
#include "core/runtime/health.hpp"

#include "core/base/clock.hpp"

namespace berth::runtime {

using namespace std::chrono_literals;

namespace {

int64_t steady_now_ms() { return now_ms<std::chrono::steady_clock>(); }

}  // namespace

HealthSchedule::HealthSchedule(HealthCheck settings, HealthReading reading, int64_t started_ms)
    : settings_(std::move(settings)),
      reading_(std::move(reading)),
      started_ms_(started_ms),
      due_ms_(started_ms + period(started_ms)) {}

bool HealthSchedule::in_start_period(int64_t now_ms) const {
  return (reading_.health == Health::starting || reading_.unconfirmed) &&
         now_ms - started_ms_ < settings_.start_period_ms;
}

int64_t HealthSchedule::period(int64_t now_ms) const {
  constexpr int64_t usual_start_interval_ms = 5000;
  if (!in_start_period(now_ms)) return settings_.interval_ms;
  return settings_.start_interval_ms > 0 ? settings_.start_interval_ms
                                         : std::min(usual_start_interval_ms, settings_.interval_ms);
}

int64_t HealthSchedule::note(const CommandOutcome& outcome, int64_t began_ms, int64_t now_ms) {
  constexpr int64_t longest_early_delay_ms = 1000;
  const bool scheduled = began_ms >= due_ms_;
  if (outcome.passed == true) {
    failures_ = 0;
    reading_ = {Health::healthy, reading_.unconfirmed && !scheduled};
  } else if (outcome.passed) {
    if (reading_.health == Health::healthy && reading_.unconfirmed) reading_.health = Health::starting;
    if (scheduled && !in_start_period(began_ms) && ++failures_ >= settings_.retries)
      reading_.health = Health::unhealthy;
    if (reading_.health == Health::unhealthy) reading_.failure = outcome.detail;
  }
  if (scheduled) due_ms_ = now_ms + period(now_ms);
  const int64_t until_due = std::max<int64_t>(due_ms_ - now_ms, 0);
  if (reading_.health != Health::starting) return until_due;
  early_delay_ms_ = std::min(early_delay_ms_ * 2, longest_early_delay_ms);
  return std::min(until_due, settings_.start_interval_ms > 0 ? settings_.start_interval_ms : early_delay_ms_);
}

HealthMonitor::HealthMonitor(EventLoop& loop, backends::Dispatcher& backend, const ReplicaRecord& replica,
                             std::function<void(const HealthReading&)> changed, Checked checked)
    : loop_(loop),
      backend_(backend),
      request_(replica.exec),
      timeout_(replica.healthcheck.value().timeout_ms),
      schedule_(*replica.healthcheck, {replica.health, replica.unconfirmed},
                steady_now_ms() - std::max<int64_t>(now_ms() - replica.started_ms, 0)),
      changed_(std::move(changed)),
      checked_(std::move(checked)) {
  const Strings& test = replica.healthcheck->test;
  if (test[0] == "CMD-SHELL") request_.argv = {"/bin/sh", "-c"};
  request_.argv.insert(request_.argv.end(), test.begin() + 1, test.end());
  check();
}

void HealthMonitor::check() {
  next_ =
      run_command(loop_, backend_, request_, timeout_, [this, began = steady_now_ms()](const CommandOutcome& outcome) {
        const HealthReading before = schedule_.reading();
        // One more millisecond, so that the check does not begin just before it is due.
        next_ = loop_.after(1ms * (schedule_.note(outcome, began, steady_now_ms()) + 1), [this] { check(); });
        if (const int64_t ended = now_ms(); outcome.passed) {
          const std::string& said = outcome.exit_code < 0 ? outcome.detail : outcome.output;
          checked_({ended - (steady_now_ms() - began), ended, outcome.exit_code, said}, schedule_.failures());
        }
        if (schedule_.reading() != before) changed_(schedule_.reading());
      });
}

}  // namespace berth::runtime
