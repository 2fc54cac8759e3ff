// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/controller/state.hpp"
#include "internal/worker_pool.hpp"

namespace berth::controller {

/// Keeps the store's part of the audit log short, on a thread of its own. It must outlive the loop's run.
class AuditArchiver {
 public:
  AuditArchiver(const ClusterState& state, const AuditConfig& limits, trust::AuditLog::Share share)
      : state_(state), limits_(limits), share_(std::move(share)) {
    look();
  }

 private:
  void look();

  const ClusterState& state_;
  const AuditConfig limits_;
  const trust::AuditLog::Share share_;
  std::atomic<int64_t> due_at_ = 1;  ///< The head at which there is more to move.
  std::string complaint_;
  EventLoop::Ticket timer_;
  WorkerPool worker_{1};
};

}  // namespace berth::controller
