// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/node/jobs/job_runner.hpp"

namespace berth::node {

struct JobRequest {
  std::string project;
  JobSpec spec;
  std::optional<Streams> streams;
  std::shared_ptr<engine::JobFeed> feed;
  std::optional<Assignment> assignment;  ///< Stored with the job, which takes its decision as its id.
};

struct AcceptedJob {
  Job job;
  bool attached = false;  ///< Whether its output goes to the request's streams.
};

/// Takes a job through the checks of a launch, its slot and its budget: when it is submitted, and again whenever its
/// turn in the queue comes.
class JobAdmission {
 public:
  using Accepted = std::function<void(Result<AcceptedJob>)>;

  JobAdmission(const NodeParts& parts, JobTable& jobs, JobQueue& queue, JobRunner& runner)
      : parts_(parts), jobs_(jobs), queue_(queue), runner_(runner) {}

  /// `accepted` runs once the job is on disk, or has been refused.
  void submit(JobRequest request, const Accepted& accepted);
  void take_turn(const std::string& id);

  int64_t last_sequence = 0;

 private:
  /// Returns whether its key has given the answer, or will.
  bool answer_by_key(const policy::Submission& submission, const JobRequest& request, const Accepted& accepted);
  void check_launch(const JobEntry& entry, std::function<void(Result<LaunchPlan>)> done);
  void admit(JobEntry entry, const Result<LaunchPlan>& plan, store::Changes changes, const Accepted& accepted);
  void resume(const std::string& id, const Result<LaunchPlan>& plan);
  /// Later attempts use the same backend and image.
  void pin(JobEntry& entry, const LaunchPlan& plan);

  const NodeParts& parts_;
  JobTable& jobs_;
  JobQueue& queue_;
  JobRunner& runner_;
  /// By key: submissions that wait for the first with that key to be answered.
  std::map<std::string, std::vector<std::function<void()>>> repeats_;
};

}  // namespace berth::node
