// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/base/loop_calls.hpp"
#include "core/build/cache.hpp"
#include "core/node/jobs/job_table.hpp"

namespace berth::node {

/// Makes room while the disk is under its threshold: first with the build cache, then with images that can be pulled
/// again, then with the oldest jobs and their logs. It must outlive the loop's run.
class Collector {
 public:
  Collector(LoopCalls& node, const NodeParts& parts, JobTable& jobs, build::Cache& build_cache,
            const NodeConfig& config);

 private:
  void look();
  [[nodiscard]] bool is_short() const;
  // These wait, so not on the loop's thread.
  Result<> collect_images(int64_t before_ms);
  void collect_jobs(int64_t before_ms);

  LoopCalls& node_;
  const NodeParts& parts_;
  JobTable& jobs_;
  build::Cache& build_cache_;
  const NodeConfig& config_;
  EventLoop::Ticket timer_;
  std::string complaint_;
  WorkerPool worker_{1};
};

}  // namespace berth::node
