#pragma once

#include "support/event_loop.hpp"

namespace berth {

/// Time, for the control plane and the agent. A simulation gives them its own.
class Clock {
 public:
  virtual ~Clock() = default;
  /// Since the Unix epoch. It is only ever shown or stored.
  virtual int64_t wall_ms() = 0;
  /// It never goes back.
  virtual int64_t steady_ms() = 0;
  [[nodiscard]] virtual EventLoop::Ticket after(int64_t ms, std::function<void()> handler) = 0;
};

class LoopClock : public Clock {
 public:
  explicit LoopClock(EventLoop& loop) : loop_(loop) {}

  int64_t wall_ms() override { return ms_on<std::chrono::system_clock>(); }
  int64_t steady_ms() override { return ms_on<std::chrono::steady_clock>(); }
  EventLoop::Ticket after(int64_t ms, std::function<void()> handler) override {
    return loop_.after(std::chrono::milliseconds(ms), std::move(handler));
  }

 private:
  template <class Source>
  static int64_t ms_on() {
    return std::chrono::duration_cast<std::chrono::milliseconds>(Source::now().time_since_epoch()).count();
  }

  EventLoop& loop_;
};

}  // namespace berth
