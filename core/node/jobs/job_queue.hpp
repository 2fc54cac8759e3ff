// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/node/jobs/job_table.hpp"

namespace berth::node {

/// The jobs that wait for a slot, in the order of their submission.
class JobQueue {
 public:
  /// `on_turn` runs, later, for each that has been given its slot.
  JobQueue(const NodeParts& parts, JobTable& jobs, std::function<void(const std::string& id)> on_turn)
      : parts_(parts), jobs_(jobs), on_turn_(std::move(on_turn)) {}

  /// With `back_off`, only after a pause that grows with its retries.
  void join(JobEntry& entry, bool back_off);
  void leave(const PendingJob& pending) { waiting_.erase(pending.sequence); }
  /// A slot may have come free.
  void advance();
  [[nodiscard]] size_t size() const { return waiting_.size(); }

 private:
  const NodeParts& parts_;
  JobTable& jobs_;
  std::function<void(const std::string&)> on_turn_;
  std::map<int64_t, std::string> waiting_;  ///< By sequence.
};

}  // namespace berth::node
