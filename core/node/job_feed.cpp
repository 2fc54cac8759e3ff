#include "core/node/job_feed.hpp"

namespace berth {

void JobFeed::publish(const Job& job) {
  const std::lock_guard lock(mutex_);
  job_ = job;
  changed_.raise();
}

Job JobFeed::latest() {
  const std::lock_guard lock(mutex_);
  changed_.lower();
  return job_;
}

void publish_to(JobFeeds& feeds, const Job& job) {
  std::erase_if(feeds, [&job](const std::weak_ptr<JobFeed>& weak) {
    const auto feed = weak.lock();
    if (feed) feed->publish(job);
    return !feed || job.ended();
  });
}

}  // namespace berth
