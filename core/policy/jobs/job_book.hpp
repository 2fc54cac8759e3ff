// SPDX-License-Identifier: Apache-2.0
// The accounting of jobs, on a node and at a controller alike.
#pragma once

#include <deque>

#include "core/model/settings/node_config.hpp"
#include "core/policy/jobs/scopes.hpp"
#include "support/text.hpp"

namespace berth::policy {

/// A job that has been asked for, and is not yet accepted.
struct Submission {
  Job job;
  JobSpec spec;  ///< With `untrusted` spelled out.
  std::optional<JobKey> key;
};

/// A scope, as it is shown.
struct ScopeStatus {
  std::string name;
  ScopeLimits limits;
  int64_t running = 0;
  int64_t stale = 0;  ///< Jobs that have ended, and still hold a slot.
  int64_t queued = 0;
  std::map<Period, Spending> spent;
};

/// Slots, budgets, idempotency keys and the history. It changes the jobs that it is shown to match, and the caller
/// stores those, with ledgers_of() any that was charged or refunded.
class JobBook {
 public:
  using Exists = std::function<bool(const std::string& job)>;

  JobBook(JobsConfig config, std::vector<JobKey> keys);
  /// Starts afresh from the stored budgets. Each stored job must then be counted, and if it is over added to the
  /// history.
  void recount(const std::vector<Ledger>& ledgers);
  void count_slot(const Job& job);

  [[nodiscard]] Result<Submission> open(const std::string& id, const std::string& project, const JobSpec& asked,
                                        int64_t now_ms) const;
  /// The id of the job that this one repeats, if any. Fails if its key is that of other work, or of a forgotten job.
  [[nodiscard]] Result<std::optional<std::string>> original_of(const Submission& submission,
                                                               const Exists& exists) const;
  /// A key lasts for a day, however short the history is, and while its job exists. Returns those that have expired.
  Strings keep_key(const JobKey& key, const Exists& exists);

  /// Fails if it is over a budget, or would join a full queue of `queued` others.
  [[nodiscard]] Result<> admit(const Job& job, int64_t now_ms, size_t queued = 0) const;
  /// Why a job of this scope must wait, if it must.
  [[nodiscard]] std::optional<std::string> slot_shortage(const std::string& scope) const;
  void take_slot(Job& job);
  void free_slot(Job& job);
  void charge(Job& job, int64_t now_ms);
  /// Returns whether it had been charged.
  bool refund(Job& job);
  /// For a refund that could not be stored. The job is as it was before that.
  void undo_refund(const Job& job) { scopes_.refund(job.scope, job.charged_ms, -1); }
  [[nodiscard]] std::vector<Ledger> ledgers_of(const Job& job) const { return scopes_.ledgers_of(job.scope); }

  /// For a job that has ended, and holds no slot.
  void add_to_history(const Job& job, int64_t log_bytes = 0);
  /// Takes the oldest out of the history, if that is too long or too large, or the job ended before this time.
  std::optional<std::string> drop_oldest(int64_t before_ms = 0);

  [[nodiscard]] std::vector<ScopeStatus> scope_statuses(const std::vector<Job>& jobs, int64_t now_ms) const;

 private:
  struct Ended {
    std::string id;
    int64_t time_ms = 0;
    int64_t log_bytes = 0;
  };

  JobsConfig config_;
  Scopes scopes_;
  std::map<std::string, JobKey> keys_;
  std::deque<std::string> key_order_;  ///< Oldest first.
  std::deque<Ended> history_;
  int64_t history_bytes_ = 0;
};

/// Gives it its outcome, where no exit record does.
void end_job(Job& job, Outcome outcome, std::string reason, int64_t now_ms);
inline constexpr const char* input_lost = "the job's input was lost when the daemon restarted";
inline constexpr const char* aborted_in_queue = "the job had not started";

/// Those of a map's jobs that are in the project, oldest first. An empty project means all.
std::vector<Job> list_jobs(const auto& entries, const auto& job_in, const std::string& project) {
  std::vector<Job> jobs;
  for (const auto& [id, entry] : entries) {
    if (const Job& job = std::invoke(job_in, entry); project.empty() || job.project == project) jobs.push_back(job);
  }
  std::ranges::stable_sort(jobs, {}, &Job::created_ms);
  return jobs;
}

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

}  // namespace berth::policy
