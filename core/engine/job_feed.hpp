// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <mutex>

#include "core/base/events.hpp"
#include "core/engine/client.hpp"
#include "core/model/job.hpp"

namespace berth::engine {

/// A job's latest state, for a thread other than the loop's.
class JobFeed {
 public:
  explicit JobFeed(Flag changed) : changed_(std::move(changed)) {}

  void publish(const Job& job);
  /// Lowers the flag.
  Job latest();
  /// Readable when there is news.
  [[nodiscard]] int fd() const { return changed_.fd(); }

  /// Fails if the client leaves first.
  Result<Job> wait_until(const std::function<bool(const Job&)>& wanted, const Client& client);

 private:
  Flag changed_;
  std::mutex mutex_;
  Job job_;
};

using Feed = std::shared_ptr<JobFeed>;
/// Fails once it is of no use to wait for the job's end.
Result<> check_answered(const Job& job);

using JobFeeds = std::vector<std::weak_ptr<JobFeed>>;

/// Tells them all, and drops those that have gone or will hear no more.
void publish_to(JobFeeds& feeds, const Job& job);
void emit_outcome(Events& events, const Job& job);

}  // namespace berth::engine
