// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/engine/job_feed.hpp"
#include "core/node/parts.hpp"
#include "core/policy/jobs/job_book.hpp"

namespace berth::node {

struct JobEntry {
  Job job;
  std::optional<PendingJob> pending;  ///< While it may still be started, or started again.
  std::optional<Streams> streams;     ///< Likewise.
  images::ImageLease image;           ///< From when it is pinned until the job ends.
  bool adopted = false;               ///< Its instance is an earlier daemon's.
  bool input_ended = false;           ///< Its client has sent all, though that is lost with us unless it has started.
  engine::JobFeeds feeds;
  EventLoop::Ticket timer;
};

/// A node's jobs in memory, and their accounts. Use it, and all else in this folder, on the loop's thread.
class JobTable {
 public:
  JobTable(const NodeParts& parts, const JobsConfig& config, std::vector<JobKey> keys)
      : book(config, std::move(keys)), parts_(parts) {}

  JobEntry& add(JobEntry entry);
  JobEntry& at(const std::string& id) { return entries_.at(id); }
  /// Null once it has left the history.
  JobEntry* get(const std::string& id) { return entries_.contains(id) ? &entries_.at(id) : nullptr; }
  [[nodiscard]] const std::map<std::string, JobEntry>& all() const { return entries_; }
  [[nodiscard]] std::vector<Job> list(const std::string& project) const {
    return policy::list_jobs(entries_, &JobEntry::job, project);
  }
  [[nodiscard]] Result<Job> find(const std::string& id, const std::string& project) const {
    return policy::find_job(entries_, &JobEntry::job, id, project);
  }
  void add_ledgers(store::Changes& changes, const Job& job) const;

  /// Publishes its state to the feed, now and at each change.
  void watch(const std::string& id, const std::shared_ptr<engine::JobFeed>& feed);
  void publish(JobEntry& entry);

  /// An assigned job stays out of the history, where it could be dropped, until its controller has done with it.
  void hold(const std::string& id) { held_.insert(id); }
  void release(const std::string& id);
  void add_to_history(const Job& job);
  /// Drops the first job of the history, with its log, if the history is too long or it ended before that time.
  bool forget_oldest(int64_t before_ms = 0);

  policy::JobBook book;

 private:
  const NodeParts& parts_;
  std::map<std::string, JobEntry> entries_;
  std::set<std::string> held_;
};

}  // namespace berth::node
