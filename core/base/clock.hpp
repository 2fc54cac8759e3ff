// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/base/event_loop.hpp"

namespace berth {

/// By default since the Unix epoch.
template <class Source = std::chrono::system_clock>
int64_t now_ms() {
  return std::chrono::duration_cast<std::chrono::milliseconds>(Source::now().time_since_epoch()).count();
}

inline int64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// Time, for the code that decides when things happen. A test gives it its own.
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
  int64_t wall_ms() override { return now_ms(); }
  int64_t steady_ms() override { return now_ms<std::chrono::steady_clock>(); }
  EventLoop::Ticket after(int64_t ms, std::function<void()> handler) override {
    return loop_.after(std::chrono::milliseconds(ms), std::move(handler));
  }

 private:
  EventLoop& loop_;
};

}  // namespace berth
