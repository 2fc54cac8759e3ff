// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/controller/dispatch.hpp"
#include "core/controller/scheduling.hpp"
#include "core/engine/job_feed.hpp"
#include "core/policy/jobs/job_book.hpp"

namespace berth::controller {

/// A controller's jobs. Each takes its slot and its charge in the commit that places it, and is placed again only if
/// its node has said that the decision produced nothing.
class ClusterJobs : public PlacementOwner {
 public:
  ClusterJobs(ClusterState& state, NodeMonitor& nodes, Dispatch& dispatch)
      : state_(state), nodes_(nodes), dispatch_(dispatch), book_({}, {}) {}
  Result<> load();
  /// Works the slots, the budgets and the history out from the tables.
  void recount();

  /// `attach` has the node keep its streams for a client. Without an image only a repeat of an earlier job is answered.
  Result<Job> submit(const std::string& project, const JobSpec& asked, const Result<ImageTraits>& image, bool attach);
  Result<> abort(const std::string& id, std::optional<int> signal);
  /// Inside a transaction.
  void stop(const Job& job, std::optional<int> signal, const std::string& reason);
  /// Publishes its state to the feed, now and at each change.
  void watch(const std::string& id, const std::shared_ptr<engine::JobFeed>& feed);
  [[nodiscard]] const policy::JobBook& book() const { return book_; }

  /// Inside a transaction.
  void reconcile();

  /// The jobs that had not started when the store was loaded may have run since it was written, so none of them is
  /// started. Inside a transaction.
  void doubt_loaded_jobs();
  bool fill_request(const Placement& placement, rpc::PlaceRequest& request) override;
  void came_to_nothing(const Placement& placement, const std::optional<Error>& refusal) override;

 private:
  /// What is known of a job only while this process lasts.
  struct JobWatch {
    engine::JobFeeds feeds;
    bool attach = false;
    std::optional<int64_t> kept_waiting_ms;  ///< Since when no node that could take it has been there.
    int64_t not_before_ms = 0;
    int setbacks = 0;
  };

  [[nodiscard]] policy::Decision choose(const std::string& project, const PendingJob& pending) const;
  /// Fails if it can never start.
  Result<> try_start(const PendingJob& pending);
  void mirror(const Placement& placement);
  Job& edit(const std::string& id);
  void give_back(Job& job, bool refund);
  void finish(Job& job, Outcome outcome, const std::string& reason);
  void store_ledgers(const Job& job);

  ClusterState& state_;
  NodeMonitor& nodes_;
  Dispatch& dispatch_;
  policy::JobBook book_;
  std::map<std::string, JobWatch> watches_;
  StringMap loaded_unstarted_;  ///< By job, its decision if it had one.
};

}  // namespace berth::controller
