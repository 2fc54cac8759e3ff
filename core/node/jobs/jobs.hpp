// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/node/jobs/admission.hpp"

namespace berth::node {

struct StoredJobs {
  std::vector<Job> jobs;
  std::vector<PendingJob> pending;
  std::vector<Ledger> ledgers;
  std::vector<JobKey> keys;
  std::set<std::string> held;

  static Result<StoredJobs> load(store::Store& store);
};

/// A node's jobs: the parts, put together.
struct Jobs {
  /// Picks up where an earlier daemon left off. It adopts the instances that belong to jobs, and takes them out of
  /// `instances`.
  Jobs(const NodeParts& parts, Reaper& reaper, const JobsConfig& config, StoredJobs stored,
       std::vector<InstanceRecord>& instances);

  JobTable table;
  JobQueue queue;
  JobRunner runner;
  JobAdmission admission;
};

}  // namespace berth::node
