#pragma once

#include "core/cluster/rollouts.hpp"
#include "core/node/job_feed.hpp"
#include "core/node/job_keys.hpp"

namespace berth {

/// A controller's jobs. Each takes its slot and its charge in the commit that places it, and is placed again only if
/// its node has said that the decision produced nothing.
class JobQueue : public PlacementOwner {
 public:
  JobQueue(ClusterState& state, Targets& targets, Dispatch& dispatch)
      : state_(state), targets_(targets), dispatch_(dispatch), scopes_({}, {}), keys_({}) {}
  Result<> load();
  /// Works the slots, the budgets and the history out from the tables.
  void recount();

  /// `attach` has the node keep its streams for a client. Without `room` only a repeat of an earlier job is answered.
  Result<Job> submit(const std::string& project, const JobSpec& asked, const ImageTraits& image, bool attach,
                     const Result<>& room = {});
  Result<> abort(const std::string& id, std::optional<int> signal);
  /// Inside a transaction.
  void stop(const Job& job, std::optional<int> signal, const std::string& reason);
  /// Publishes its state to the feed, now and at each change.
  void watch(const std::string& id, const std::shared_ptr<JobFeed>& feed);
  [[nodiscard]] const Scopes& scopes() const { return scopes_; }

  /// Inside a transaction.
  void reconcile();

  bool fill_request(const Placement& placement, PlaceRequest& request) override;
  void came_to_nothing(const Placement& placement, const std::optional<Error>& refusal) override;

 private:
  /// What is known of a job only while this process lasts.
  struct Attention {
    JobFeeds feeds;
    bool attach = false;
    std::optional<int64_t> kept_waiting_ms;  ///< Since when no node that could take it has been there.
    int64_t not_before_ms = 0;
    int setbacks = 0;
  };

  [[nodiscard]] Decision choose(const std::string& project, const PendingJob& pending) const;
  /// Fails if it can never start.
  Result<> try_start(const PendingJob& pending);
  void mirror(const Placement& placement);
  Job& edit(const std::string& id);
  void give_back(Job& job, bool refund);
  void finish(Job& job, Outcome outcome, const std::string& reason);
  void store_ledgers(const std::string& scope);

  ClusterState& state_;
  Targets& targets_;
  Dispatch& dispatch_;
  Scopes scopes_;
  JobKeys keys_;
  std::map<std::string, Attention> attention_;
  std::deque<std::string> history_;  ///< Ended jobs that hold no slot, oldest first.
};

}  // namespace berth
