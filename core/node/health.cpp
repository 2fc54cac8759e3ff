#include "core/node/health.hpp"

#include "core/model/identity.hpp"
#include "support/sockets.hpp"

namespace berth {

using namespace std::chrono_literals;

std::optional<HealthCheck> resolve_health(const std::optional<HealthCheck>& asked,
                                          const std::optional<HealthCheck>& image) {
  HealthCheck check = asked.value_or(HealthCheck{});
  for (const HealthCheck& fallback : {image.value_or(HealthCheck{}), HealthCheck{{}, 30'000, 30'000, 0, 0, 3}}) {
    if (check.test.empty()) check.test = fallback.test;
    if (check.retries <= 0) check.retries = fallback.retries;
    for (const auto time : {&HealthCheck::interval_ms, &HealthCheck::timeout_ms, &HealthCheck::start_period_ms,
                            &HealthCheck::start_interval_ms}) {
      if (check.*time == 0) check.*time = fallback.*time;
    }
  }
  return check.test.size() > 1 ? std::optional(check) : std::nullopt;
}

HealthMonitor::HealthMonitor(EventLoop& loop, Dispatcher& backend, const ReplicaRecord& replica,
                             std::function<void(Health)> changed)
    : loop_(loop),
      backend_(backend),
      settings_(replica.healthcheck.value()),
      request_(replica.exec),
      changed_(std::move(changed)),
      health_(replica.health),
      started_ms_(replica.started_ms),
      last_counted_ms_(now_ms()) {
  if (settings_.test[0] == "CMD-SHELL") request_.argv = {"/bin/sh", "-c"};
  request_.argv.insert(request_.argv.end(), settings_.test.begin() + 1, settings_.test.end());
}

// The backend kills a check that is still running, with its children, when this closes.
void HealthMonitor::hang_up() {
  if (control_) ::shutdown(std::exchange(control_, {}).get(), SHUT_RDWR);
}

// Its output is not kept, since it may show secrets.
void HealthMonitor::check() {
  auto sockets = make_socket_pair(SOCK_SEQPACKET);
  if (!sockets) return conclude({});
  const SharedFd control = control_ = std::move(sockets->near);
  const auto finish = [weak = weak_from_this(), control](std::optional<bool> passed) {
    const auto self = weak.lock();
    if (self && self->control_.get() == control.get()) self->conclude(passed);
  };
  ExecRequest request = request_;
  request.streams.control = std::move(sockets->far);
  backend_.call(operations::exec, request.id, request, 30s,
                [=, this, weak = weak_from_this()](const Result<Nothing>& reply) {
                  // A backend that is away says nothing about the workload.
                  if (!reply)
                    return finish(reply.error().status == Status::failed ? std::optional(false) : std::nullopt);
                  if (weak.expired()) return;
                  timer_ = loop_.after(1ms * settings_.timeout_ms, [finish] { finish(false); });
                  loop_.while_readable(control, [finish, control] {
                    berth_control message{};
                    const ssize_t size = ::recv(control.get(), &message, sizeof message, MSG_DONTWAIT);
                    if (size > 0 ? message.kind != BERTH_CONTROL_EXIT : size < 0 && errno == EAGAIN) return true;
                    finish(size > 0 ? std::optional(message.first == 0) : std::nullopt);
                    return false;
                  });
                });
}

// While it is starting it is checked eagerly, so that it serves as soon as it can. Those extra checks cannot fail it:
// a failure counts only once in each interval, and only after the start period.
void HealthMonitor::conclude(std::optional<bool> passed) {
  hang_up();
  const int64_t now = now_ms();
  const Health before = health_;
  const bool starting = health_ == Health::starting;
  if (passed == true) {
    failures_ = 0;
    health_ = Health::healthy;
  } else if (passed && (!starting || (now - started_ms_ >= settings_.start_period_ms &&
                                      now - last_counted_ms_ >= settings_.interval_ms))) {
    last_counted_ms_ = now;
    if (++failures_ >= settings_.retries) health_ = Health::unhealthy;
  }
  eager_delay_ms_ = std::min<int64_t>(eager_delay_ms_ * 2, 1000);
  const int64_t eager = settings_.start_interval_ms > 0 ? settings_.start_interval_ms : eager_delay_ms_;
  const int64_t delay = health_ == Health::starting ? std::min(eager, settings_.interval_ms) : settings_.interval_ms;
  timer_ = loop_.after(1ms * delay, [this] { check(); });
  if (health_ != before) changed_(health_);
}

}  // namespace berth
