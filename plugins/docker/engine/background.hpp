// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <sys/socket.h>

#include <list>

#include "internal/worker_pool.hpp"
#include "plugins/docker/engine/engine.hpp"
#include "support/files.hpp"

namespace berth::docker {

/// Threads for work that outlasts a call. Destroying this ends their waits, and joins them.
class Background {
 public:
  explicit Background(Flag closing) : closing_(std::move(closing)) {}
  ~Background() {
    closing_.raise();
    const std::lock_guard lock(mutex_);
    for (const auto& weak : connections_) {
      if (const auto connection = weak.lock()) ::shutdown(connection->fd(), SHUT_RDWR);
    }
  }

  /// `connection`, if any, is shut down at the end, which wakes whoever waits on it.
  void run(std::shared_ptr<Connection> connection, std::function<void()> work) {
    const std::lock_guard lock(mutex_);
    connections_.remove_if([](const auto& weak) { return weak.expired(); });
    connections_.push_back(connection);
    threads_.submit([connection = std::move(connection), work = std::move(work)] { work(); });
  }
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
