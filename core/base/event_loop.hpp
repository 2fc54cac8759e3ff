// SPDX-License-Identifier: Apache-2.0
// core/base: what every other folder stands on: this loop, the clock, the log and events.
#pragma once

#include <berth/fd.hpp>
#include <functional>

namespace berth {

/// One thread's timers and readiness waits, on Asio. Any thread may schedule; handlers run in run() and must not block.
class EventLoop {
 public:
  using Handler = std::function<void()>;
  /// Dropping the last copy cancels the wait. Off the loop's thread, a handler that has just begun still finishes.
  using Ticket = std::shared_ptr<void>;

  EventLoop();
  ~EventLoop();

  void run();
  void stop();

  void post(Handler handler);
  [[nodiscard]] Ticket after(std::chrono::nanoseconds delay, Handler handler);
  /// Calls `handler` whenever `fd` is readable, until it returns false. The loop then lets go of `fd`.
  /// A descriptor has one watcher at a time.
  void while_readable(SharedFd fd, std::function<bool()> handler);
  void on_signal(int signal, Handler handler);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace berth
