#pragma once

#include <deque>
#include <set>

#include "core/node/job_feed.hpp"
#include "core/node/job_keys.hpp"
#include "core/node/launches.hpp"
#include "core/node/reaper.hpp"
#include "support/text.hpp"

namespace berth {

struct JobOrder {
  std::string project;
  JobSpec spec;
  std::optional<Streams> streams;
  std::shared_ptr<JobFeed> feed;
  std::optional<Assignment> assignment;  ///< Stored with the job, which takes its decision as its id.
};

struct StoredJobs {
  std::vector<Job> jobs;
  std::vector<PendingJob> pending;
  std::vector<Ledger> ledgers;
  std::vector<JobKey> keys;
  std::set<std::string> held;

  static Result<StoredJobs> load(Store& store);
};

struct AcceptedJob {
  Job job;
  bool attached = false;  ///< Whether its output goes to the order's streams.
};

/// Takes each job through the same steps: the gates of a launch, a slot, the budget, its run, and its outcome. It runs
/// at most once, and is charged in the commit that records its instance. Use it on the loop's thread.
class Jobs {
 public:
  using Accepted = std::function<void(Result<AcceptedJob>)>;

  /// Picks up where an earlier daemon left off.
  Jobs(NodeParts parts, Reaper& reaper, const JobsConfig& config, StoredJobs stored,
       const std::vector<InstanceRecord>& instances);

  /// `accepted` runs once the job is on disk, or has been refused.
  void submit(JobOrder order, const Accepted& accepted);
  /// Stops it with the signal, by default its own, and kills it after its grace.
  Result<> abort(const std::string& id, std::optional<int> signal);

  /// An assigned job stays out of the history, where it could be dropped, until its controller has done with it.
  void release(const std::string& id);
  /// Drops the first job of the history, with its log, if it ended before that time.
  bool forget_oldest(int64_t before_ms);

  /// Oldest first. An empty project means all.
  [[nodiscard]] std::vector<Job> list(const std::string& project) const;
  /// By its id, or any start of it that no other shares.
  [[nodiscard]] Result<Job> find(const std::string& id, const std::string& project) const;
  /// Publishes its state to the feed, now and at each change.
  void watch(const std::string& id, const std::shared_ptr<JobFeed>& feed);
  [[nodiscard]] const Scopes& scopes() const { return scopes_; }

 private:
  struct Entry {
    Job job;
    std::optional<PendingJob> pending;  ///< While it may still be started, or started again.
    std::optional<Streams> streams;     ///< Likewise.
    bool adopted = false;               ///< Its instance is an earlier daemon's.
    JobFeeds feeds;
    EventLoop::Ticket timer;
  };

  // From submission to start, in job_admission.cpp.
  /// Returns whether the key has settled, or will settle, the answer.
  bool answer_by_key(const JobKey& key, const JobOrder& order, const Accepted& accepted);
  void pass_gates(const Entry& entry, std::function<void(Result<LaunchPlan>)> done);
  void admit(Entry entry, const Result<LaunchPlan>& plan, Changes changes, const Accepted& accepted);
  void launch(Entry& entry, const LaunchPlan& plan, Changes changes, const std::function<void(Result<>)>& recorded);
  void wait_turn(Entry& entry, bool back_off);
  void start_waiting();
  void resume(const std::string& id, const Result<LaunchPlan>& plan);
  void refuse(Entry& entry, const Error& why);

  // From there to its end.
  Instances::Observer observer_of(const std::string& id);
  void arm_timeout(Entry& entry);
  Result<> end(const std::string& id, Outcome why, std::optional<int> signal);
  void conclude_with(const std::string& id, const ExitRecord& exit);
  void settle(Job job, const std::string& instance, bool back_off = false);
  void sweep_slot(const std::string& id);
  void add_ledgers(Changes& changes, const std::string& scope) const;
  void add_to_history(const std::string& id);
  void publish(Entry& entry);

  NodeParts parts_;
  Reaper& reaper_;
  JobsConfig config_;
  Scopes scopes_;
  JobKeys keys_;
  std::map<std::string, Entry> entries_;
  std::map<int64_t, std::string> queue_;  ///< Those that wait for a slot, by sequence.
  int64_t last_sequence_ = 0;
  /// By key: submissions that wait for the first with that key to be answered.
  std::map<std::string, std::vector<std::function<void()>>> twins_;
  std::set<std::string> held_;
  std::deque<std::string> ended_;  ///< Oldest first.
};

/// Among a map's jobs, the one with this id or with any start of it that no other shares.
Result<Job> find_job(const auto& entries, const auto& job_in, const std::string& id, const std::string& project) {
  const Job* match = nullptr;
  for (auto entry = entries.lower_bound(id); entry != entries.end() && entry->first.starts_with(id); ++entry) {
    const Job& job = std::invoke(job_in, entry->second);
    if (!project.empty() && job.project != project) continue;
    if (match != nullptr) return invalid("several jobs begin with ", quote(id), "; give more of the id");
    match = &job;
  }
  if (match == nullptr || id.empty())
    return fail(Status::not_found, "there is no job ", quote(id), "; see `berth jobs`");
  return *match;
}

}  // namespace berth
