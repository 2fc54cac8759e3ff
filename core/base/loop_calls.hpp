// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <future>

#include "core/base/event_loop.hpp"

namespace berth {

/// How other threads reach what belongs to a loop.
class LoopCalls {
 public:
  explicit LoopCalls(EventLoop& loop) : loop_(loop) {}

  /// Runs `work` on the loop's thread, and waits for what it passes to its argument.
  template <class T>
  T await(std::function<void(std::function<void(T)>)> work) {
    const auto promise = std::make_shared<std::promise<T>>();
    loop_.post(
        [promise, work = std::move(work)] { work([promise](T value) { promise->set_value(std::move(value)); }); });
    return promise->get_future().get();
  }
  /// Runs `question` on the loop's thread, and waits for its answer.
  template <class Question, class T = std::invoke_result_t<Question>>
  T ask(Question question) {
    return await<T>([&question](const std::function<void(T)>& answer) { answer(question()); });
  }

  [[nodiscard]] EventLoop& loop() const { return loop_; }

 private:
  EventLoop& loop_;
};

}  // namespace berth
