#pragma once

#include <list>

#include "plugins/docker/engine.hpp"
#include "support/files.hpp"
#include "support/worker_pool.hpp"

namespace berth::docker {

/// Threads for work that outlasts a call. Destroying this ends their waits, and joins them.
class Background {
 public:
  explicit Background(Flag closing) : closing_(std::move(closing)) {}
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background();

  /// `connection`, if any, is shut down at the end, which wakes whoever waits on it.
  void run(std::shared_ptr<Connection> connection, std::function<void()> work);
  /// For every other wait of that work.
  [[nodiscard]] Deadline until_closed() const { return {.cancel_fd = closing_.fd()}; }
  [[nodiscard]] Deadline within(std::chrono::seconds time) const { return Deadline::in(time, closing_.fd()); }

 private:
  Flag closing_;
  std::mutex mutex_;
  std::list<std::weak_ptr<Connection>> connections_;
  WorkerPool threads_{SIZE_MAX};
};

}  // namespace berth::docker
