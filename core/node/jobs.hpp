#pragma once

#include <deque>

#include "core/model/job.hpp"
#include "core/node/instances.hpp"
#include "core/node/launches.hpp"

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

struct JobOrder {
  int64_t timeout_ms = 0;
  LaunchOrder launch;
  std::shared_ptr<JobFeed> feed;
};

struct AcceptedJob {
  Job job;
  bool attached = false;  ///< Whether its output goes to the order's streams.
};

/// Runs each job once, and remembers how it ended. Use it on the loop's thread.
class Jobs {
 public:
  Jobs(NodeParts parts, size_t history) : parts_(std::move(parts)), history_(history) {}

  /// Picks up where an earlier daemon left off. No job is ever started by this.
  void recover(std::vector<Job> jobs, const std::vector<InstanceRecord>& instances);

  /// `accepted` runs once the job is on disk, or has been refused.
  void submit(JobOrder order, const std::function<void(Result<AcceptedJob>)>& accepted);
  /// Stops it with the signal, by default its own, and kills it after its grace.
  Result<> abort(const std::string& id, std::optional<int> signal);

  /// Oldest first. An empty project means all.
  [[nodiscard]] std::vector<Job> list(const std::string& project) const;
  /// By its id, or any start of it that no other shares.
  [[nodiscard]] Result<Job> find(const std::string& id, const std::string& project) const;
  /// Publishes its state to the feed, now and at each change.
  void watch(const std::string& id, const std::shared_ptr<JobFeed>& feed);

 private:
  struct Entry {
    Job job;
    std::vector<std::weak_ptr<JobFeed>> feeds;
    EventLoop::Ticket timer;
  };

  void record_and_start(Job job, const LaunchPlan& plan, const JobOrder& order,
                        const std::function<void(Result<AcceptedJob>)>& accepted);
  void refuse(Job job, const Error& why);
  Instances::Observer observer_of(const std::string& id);
  void arm_timeout(Entry& entry);
  Result<> end(const std::string& id, Outcome why, std::optional<int> signal);
  void conclude_with(const std::string& id, const ExitRecord& exit);
  void save_outcome(const Job& job);
  void add_to_history(const std::string& id);
  void publish(Entry& entry);

  NodeParts parts_;
  size_t history_;
  std::map<std::string, Entry> entries_;
  std::deque<std::string> ended_;  ///< Oldest first.
};

}  // namespace berth
