// SPDX-License-Identifier: Apache-2.0
#include "internal/worker_pool.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>

namespace berth {

struct WorkerPool::State {
  static constexpr std::chrono::seconds idle_time{5};

  size_t limit = 0;
  std::mutex mutex;
  std::condition_variable work_came;
  std::condition_variable thread_ended;
  std::deque<std::function<void()>> queue;
  size_t threads = 0;
  size_t load = 0;
  bool closing = false;

  void serve() {
    std::unique_lock lock(mutex);
    while (work_came.wait_for(lock, idle_time, [this] { return closing || !queue.empty(); }) && !queue.empty()) {
      auto work = std::move(queue.front());
      queue.pop_front();
      lock.unlock();
      work();
      work = nullptr;
      lock.lock();
      --load;
    }
    --threads;
    thread_ended.notify_all();
  }
};

WorkerPool::WorkerPool(size_t limit) : state_(std::make_shared<State>()) { state_->limit = limit; }

WorkerPool::~WorkerPool() {
  std::unique_lock lock(state_->mutex);
  state_->closing = true;
  state_->work_came.notify_all();
  state_->thread_ended.wait(lock, [this] { return state_->threads == 0; });
}

void WorkerPool::submit(std::function<void()> work) {
  const auto state = state_;
  std::unique_lock lock(state->mutex);
  state->queue.push_back(std::move(work));
  if (++state->load > state->threads && state->threads < state->limit) {
    try {
      std::thread([state] { state->serve(); }).detach();
      ++state->threads;
    } catch (const std::system_error&) {
      // The machine is out of threads. The work waits for one of ours, or for the next attempt to start one.
    }
  }
  lock.unlock();
  state->work_came.notify_one();
}

size_t WorkerPool::load() const {
  const std::lock_guard lock(state_->mutex);
  return state_->load;
}

}  // namespace berth
