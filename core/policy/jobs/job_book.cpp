// SPDX-License-Identifier: Apache-2.0
#include "core/policy/jobs/job_book.hpp"

#include "core/base/digest.hpp"
#include "support/files.hpp"
#include "support/json.hpp"
#include "support/launch.hpp"

namespace berth::policy {
namespace {

JobKey key_for(const Job& job, JobSpec spec) {
  if (spec.tty) spec.tty.emplace();  // A window's size is no part of the work.
  spec.defaults = {};                // The daemon's choice, and no part of what the client repeats.
  return {cat(job.project, '/', spec.idempotency_key), job.id, digest_of(to_json(spec).text()), job.created_ms};
}

}  // namespace

JobBook::JobBook(JobsConfig config, std::vector<JobKey> keys)
    : config_(std::move(config)), scopes_(config_.scopes, {}) {
  std::ranges::sort(keys, {}, &JobKey::created_ms);
  for (const JobKey& key : keys) keys_[key_order_.emplace_back(key.key)] = key;
}

void JobBook::recount(const std::vector<Ledger>& ledgers) {
  scopes_ = Scopes(config_.scopes, ledgers);
  history_.clear();
  history_bytes_ = 0;
}

void JobBook::count_slot(const Job& job) {
  if (job.holds_slot) scopes_.take_slot(job.scope);
}

Result<Submission> JobBook::open(const std::string& id, const std::string& project, const JobSpec& asked,
                                 int64_t now_ms) const {
  JobSpec spec = BERTH_TRY(with_distrust(asked, config_.untrusted));
  BERTH_TRY(scopes_.check_name(spec.scope));
  Job job{.id = id,
          .project = project,
          .image = spec.image,
          .command = spec.command.value_or(Strings{}),
          .backend = spec.backend,
          .created_ms = now_ms,
          .scope = spec.scope,
          .memory_bytes = spec.memory_bytes};
  auto key = asked.idempotency_key.empty() ? std::nullopt : std::optional(key_for(job, asked));
  return Submission{std::move(job), std::move(spec), std::move(key)};
}

Result<std::optional<std::string>> JobBook::original_of(const Submission& submission, const Exists& exists) const {
  const auto found = submission.key ? keys_.find(submission.key->key) : keys_.end();
  if (found == keys_.end()) return std::nullopt;
  const bool same = found->second.spec_digest == submission.key->spec_digest;
  if (same && exists(found->second.job)) return found->second.job;
  return fail(Status::conflict, "that idempotency key belongs to job ", found->second.job,
              same ? ", which has ended and left the history" : ", which is different work");
}

Strings JobBook::keep_key(const JobKey& key, const Exists& exists) {
  constexpr int64_t lifetime_ms = 86'400'000;
  Strings expired;
  // Two for each one added is enough to keep up.
  for (int turn = 0; turn < 2 && !key_order_.empty(); ++turn) {
    const JobKey& oldest = keys_.at(key_order_.front());
    if (oldest.created_ms + lifetime_ms >= key.created_ms) break;
    key_order_.pop_front();
    exists(oldest.job) ? key_order_.push_back(oldest.key) : (void)keys_.erase(expired.emplace_back(oldest.key));
  }
  keys_[key_order_.emplace_back(key.key)] = key;
  return expired;
}

Result<> JobBook::admit(const Job& job, int64_t now_ms, size_t queued) const {
  BERTH_TRY(scopes_.check_budget(job.scope, now_ms));
  return queued < max_queued_jobs ? Result<>() : fail(Status::conflict, max_queued_jobs, " jobs are already queued");
}

std::optional<std::string> JobBook::slot_shortage(const std::string& scope) const {
  const auto full = scopes_.full(scope);
  return full ? std::optional("the job waits for a slot in " + *full) : std::nullopt;
}

void JobBook::take_slot(Job& job) {
  if (!std::exchange(job.holds_slot, true)) scopes_.take_slot(job.scope);
}

void JobBook::free_slot(Job& job) {
  if (std::exchange(job.holds_slot, false)) scopes_.free_slot(job.scope);
}

void JobBook::charge(Job& job, int64_t now_ms) {
  take_slot(job);
  job.charged_ms = scopes_.charge(job.scope, now_ms);
  job.reason.clear();
}

bool JobBook::refund(Job& job) {
  if (job.charged_ms == 0) return false;
  scopes_.refund(job.scope, std::exchange(job.charged_ms, 0));
  return true;
}

void JobBook::add_to_history(const Job& job, int64_t log_bytes) {
  history_.push_back({job.id, job.ended_ms.value_or(0), log_bytes});
  history_bytes_ += log_bytes;
}

std::optional<std::string> JobBook::drop_oldest(int64_t before_ms) {
  const bool too_large = history_bytes_ > config_.history_bytes && history_.size() > 1;
  if (history_.size() <= config_.history && !too_large && (history_.empty() || history_.front().time_ms >= before_ms))
    return std::nullopt;
  history_bytes_ -= history_.front().log_bytes;
  std::string id = std::move(history_.front().id);
  history_.pop_front();
  return id;
}

std::vector<ScopeStatus> JobBook::scope_statuses(const std::vector<Job>& jobs, int64_t now_ms) const {
  std::vector<ScopeStatus> rows;
  for (const auto& [name, limits] : scopes_.config()) {
    ScopeStatus& row = rows.emplace_back(ScopeStatus{name, limits, scopes_.slots_taken(name)});
    for (const Job& job : jobs) {
      if ((name == whole_node || job.scope == name) && job.ended() == job.holds_slot)
        ++(job.ended() ? row.stale : row.queued);
    }
    for (const Period period : periods) row.spent[period] = scopes_.spent(name, period, now_ms);
  }
  return rows;
}

void end_job(Job& job, Outcome outcome, std::string reason, int64_t now_ms) {
  job.outcome = outcome;
  job.reason = std::move(reason);
  job.ended_ms = now_ms;
  if (!job.exit_code && (outcome == Outcome::refused || outcome == Outcome::never_started))
    job.exit_code = exit_launch_failed;
}

}  // namespace berth::policy
