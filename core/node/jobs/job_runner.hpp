// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/node/jobs/job_queue.hpp"
#include "core/node/launch.hpp"
#include "core/node/reaper.hpp"

namespace berth::node {

/// Takes a job from the commit of its instance to the commit of its outcome. It runs at most once, and is charged in
/// the commit that records its instance.
class JobRunner {
 public:
  JobRunner(const NodeParts& parts, JobTable& jobs, JobQueue& queue, Reaper& reaper)
      : parts_(parts), jobs_(jobs), queue_(queue), reaper_(reaper) {}

  /// The job must be in the table by the time that `recorded` returns, if it was recorded.
  void launch(JobEntry& entry, const LaunchPlan& plan, store::Changes changes,
              const std::function<void(Result<>)>& recorded);
  /// Stops it with the signal, by default its own, and kills it after its grace.
  Result<> stop(const std::string& id, Outcome why, std::optional<int> signal);
  void note_input_ended(const std::string& id);
  void refuse(JobEntry& entry, const Error& why);
  /// Commits the end of an attempt, with its refund and the release of its slot. The job has then ended, or is queued
  /// again. The backend keeps the instance's exit record until ours is safe.
  void end_attempt(Job job, const std::string& instance, bool back_off = false);

  // Also for the jobs of an earlier daemon.
  runtime::Instances::Observer observer_of(const std::string& id);
  void arm_timeout(JobEntry& entry);
  /// Puts an ended job in the history. One that holds its slot waits until the node is known to be clean.
  void retire(const Job& job);

 private:
  void on_exit(const std::string& id, const ExitRecord& exit);

  const NodeParts& parts_;
  JobTable& jobs_;
  JobQueue& queue_;
  Reaper& reaper_;
};

}  // namespace berth::node
