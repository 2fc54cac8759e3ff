// SPDX-License-Identifier: Apache-2.0
#include "core/node/jobs/job_queue.hpp"

#include "core/model/back_off.hpp"

namespace berth::node {

void JobQueue::join(JobEntry& entry, bool back_off) {
  const auto enter = [this, sequence = entry.pending->sequence, id = entry.job.id] {
    waiting_[sequence] = id;
    advance();
  };
  if (!back_off) return enter();
  entry.timer = parts_.clock.after(outage_back_off.ms_after(entry.job.retried - 1), enter);
}

// A job that waits for its own scope does not hold up another scope's.
void JobQueue::advance() {
  if (parts_.shutting_down) return;
  for (auto next = waiting_.begin(); next != waiting_.end() && !jobs_.book.slot_shortage({});) {
    Job& job = jobs_.at(next->second).job;
    if (jobs_.book.slot_shortage(job.scope)) {
      ++next;
      continue;
    }
    next = waiting_.erase(next);
    jobs_.book.take_slot(job);
    // Later, since a check that fails at once comes back here.
    parts_.loop.post([this, id = job.id] { on_turn_(id); });
  }
}

}  // namespace berth::node
