// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/base/event_loop.hpp"
#include "core/images/images.hpp"
#include "internal/worker_pool.hpp"

namespace berth::controller {

/// Deletes a controller's images that have had neither a name nor a lease for `disk.keep_for`, and while the disk is
/// under its threshold, those that can be pulled again. It must outlive the loop's run.
class ImageCollector {
 public:
  ImageCollector(EventLoop& loop, images::Images& images, const DaemonConfig& config);

 private:
  void look();
  /// It waits, so not on the loop's thread.
  Result<> collect();

  EventLoop& loop_;
  images::Images& images_;
  const DaemonConfig& config_;
  EventLoop::Ticket timer_;
  const int64_t started_ms_ = now_ms();
  std::set<std::string> kept_;  ///< By the last sweep, or at the start.
  std::string complaint_;
  WorkerPool worker_{1};
};

}  // namespace berth::controller
