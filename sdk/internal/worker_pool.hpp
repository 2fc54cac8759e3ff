// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <functional>
#include <memory>

namespace berth {

/// Runs blocking work on at most `limit` threads, which start on demand and end when idle.
class WorkerPool {
 public:
  explicit WorkerPool(size_t limit);
  /// Waits for all work, queued or running.
  ~WorkerPool();
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;

  void submit(std::function<void()> work);
  /// How much work is queued or running.
  [[nodiscard]] size_t load() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace berth
