#pragma once

#include <mutex>

#include "core/model/job.hpp"
#include "support/files.hpp"

namespace berth {

/// A job's latest state, for a thread other than the loop's.
class JobFeed {
 public:
  explicit JobFeed(Flag changed) : changed_(std::move(changed)) {}

  void publish(const Job& job);
  /// Lowers the flag.
  Job latest();
  /// Readable when there is news.
  [[nodiscard]] int fd() const { return changed_.fd(); }

 private:
  Flag changed_;
  std::mutex mutex_;
  Job job_;
};

using JobFeeds = std::vector<std::weak_ptr<JobFeed>>;
/// Tells them all, and drops those that have gone or will hear no more.
void publish_to(JobFeeds& feeds, const Job& job);

}  // namespace berth
