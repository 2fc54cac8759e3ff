// SPDX-License-Identifier: Apache-2.0
#include "core/engine/job_feed.hpp"

namespace berth::engine {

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

Result<Job> JobFeed::wait_until(const std::function<bool(const Job&)>& wanted, const Client& client) {
  for (;;) {
    Job job = latest();
    BERTH_TRY(check_answered(job));
    if (wanted(job)) return job;
    std::array<pollfd, 2> watched{{{fd(), POLLIN, 0}, {client.connection.fd(), POLLRDHUP, 0}}};
    ::poll(watched.data(), watched.size(), -1);
    if (watched[1].revents != 0) return Client::gone();
  }
}

Result<> check_answered(const Job& job) {
  if (job.ended() || !job.unanswered) return {};
  return fail(Status::failed, "job ", job.id, " may still be running: ", job.reason);
}

void emit_outcome(Events& events, const Job& job) {
  events.emit(cat("job.", name_of(job.outcome)), job.project,
              Json::object({{"id", job.id}, {"exit_code", to_json(job.exit_code)}}));
}

}  // namespace berth::engine
