#include "core/node/jobs.hpp"

#include "core/log/log.hpp"
#include "core/model/identity.hpp"
#include "support/text.hpp"

namespace berth {

using namespace std::chrono_literals;

Result<StoredJobs> StoredJobs::load(Store& store) {
  StoredJobs stored{BERTH_TRY(store.load<Job>())};
  stored.pending = BERTH_TRY(store.load<PendingJob>());
  stored.ledgers = BERTH_TRY(store.load<Ledger>());
  stored.keys = BERTH_TRY(store.load<JobKey>());
  return stored;
}

Jobs::Jobs(NodeParts parts, Reaper& reaper, const JobsConfig& config, StoredJobs stored,
           const std::vector<InstanceRecord>& instances)
    : parts_(std::move(parts)),
      reaper_(reaper),
      config_(config),
      scopes_(config.scopes, stored.ledgers),
      keys_(std::move(stored.keys)),
      held_(std::move(stored.held)) {
  std::sort(stored.jobs.begin(), stored.jobs.end(), [](const Job& a, const Job& b) { return a.ended_ms < b.ended_ms; });
  StringMap owners;
  for (const Job& job : stored.jobs) {
    entries_[job.id] = {.job = job, .adopted = !job.instance.empty()};
    if (job.holds_slot) scopes_.take_slot(job.scope);
    if (!job.ended()) owners[job.instance] = job.id;
  }
  for (PendingJob& pending : stored.pending) {
    last_sequence_ = std::max(last_sequence_, pending.sequence);
    pending.spec.open_stdin = false;  // Its client's input ended with the last daemon.
    if (entries_.contains(pending.id)) entries_.at(pending.id).pending = pending;
  }
  for (const InstanceRecord& instance : instances) {
    const bool wanted = owners.contains(instance.id);
    parts_.instances.adopt(instance, wanted ? observer_of(owners.at(instance.id)) : Instances::Observer{});
    if (!wanted) parts_.instances.remove(instance.id);
  }
  for (const Job& job : stored.jobs) {
    if (job.ended()) {
      job.holds_slot ? sweep_slot(job.id) : add_to_history(job.id);
    } else if (job.instance.empty()) {
      queue_[entries_.at(job.id).pending.value_or(PendingJob{}).sequence] = job.id;
    } else if (job.ending) {
      (void)parts_.instances.stop(job.instance);
    } else {
      arm_timeout(entries_.at(job.id));
    }
  }
  start_waiting();
}

Instances::Observer Jobs::observer_of(const std::string& id) {
  const auto running = [this, id](const Whereabouts& /*where*/) {
    Entry& entry = entries_.at(id);
    entry.job.outcome = Outcome::running;
    entry.streams.reset();
    if (std::exchange(entry.pending, std::nullopt)) parts_.store.write_lazily({Change::erase<PendingJob>(id)});
    parts_.store.write_lazily({Change::put(id, entry.job)});
    publish(entry);
  };
  return {running, [this, id](const ExitRecord& exit) { conclude_with(id, exit); }};
}

void Jobs::arm_timeout(Entry& entry) {
  if (entry.job.deadline_ms == 0) return;
  // After a restart, give adoption a moment to find that the job ended in time.
  const int64_t left = std::max<int64_t>(entry.job.deadline_ms - now_ms(), 100);
  entry.timer = parts_.loop.after(1ms * left, [this, id = entry.job.id] { (void)end(id, Outcome::timed_out, {}); });
}

Result<> Jobs::abort(const std::string& id, std::optional<int> signal) { return end(id, Outcome::aborted, signal); }

Result<> Jobs::end(const std::string& id, Outcome why, std::optional<int> signal) {
  Job& job = entries_.at(id).job;
  if (job.ended() || job.ended_ms) return {};
  if (job.instance.empty()) {
    Job aborted = job;
    aborted.outcome = why;
    aborted.reason = "it had not started";
    aborted.ended_ms = now_ms();
    settle(aborted, {});
    return {};
  }
  if (parts_.registry.find(job.backend) == nullptr) return parts_.instances.stop(job.instance, signal);
  job.ending = job.ending.value_or(why);
  // Stopping is never held up by a full disk, so a failure to record the intent is not one to stop.
  parts_.write({Change::put(id, job)}, [this, instance = job.instance, signal](const Result<>& /*written*/) {
    (void)parts_.instances.stop(instance, signal);
  });
  return {};
}

void Jobs::conclude_with(const std::string& id, const ExitRecord& exit) {
  Entry& entry = entries_.at(id);
  const std::string instance = entry.job.instance;
  const bool outage =
      entry.pending && parts_.instances.met_outage(instance) && entry.job.retried < entry.pending->spec.retries;
  const bool interrupted = entry.pending && std::exchange(entry.adopted, false);
  if (!exit.started && !entry.job.ending && (outage || interrupted)) {
    Job again = entry.job;
    again.outcome = Outcome::queued;
    again.instance.clear();
    again.deadline_ms = 0;
    again.retried += outage ? 1 : 0;
    again.reason = exit.message;
    return settle(again, instance, outage);
  }
  Job job = conclude(entry.job, exit, parts_.registry.find(entry.job.backend)->manifest.never_started_codes);
  if (job.outcome == Outcome::timed_out) job.reason = "it ran past its timeout";
  log::debug("job ", id, ' ', name_of(job.outcome), job.reason.empty() ? "" : ": ", job.reason);
  settle(job, instance);
}

void Jobs::add_ledgers(Changes& changes, const std::string& scope) const {
  for (const Ledger& ledger : scopes_.ledgers_of(scope)) changes.push_back(Change::put(ledger.scope, ledger));
}

// Commits the end of an attempt, with its refund and the release of its slot. The job has then ended, or is queued
// again. The backend keeps the instance's exit record until ours is safe.
void Jobs::settle(Job job, const std::string& instance, bool back_off) {
  Entry& entry = entries_.at(job.id);
  const Job unsaved = job;
  entry.timer.reset();
  if (entry.pending) queue_.erase(entry.pending->sequence);
  // From here an abort finds it either ended or with no instance.
  entry.job.ended_ms = job.ended_ms;
  entry.job.instance = job.instance;
  const bool refund = job.charged_ms != 0 && (job.outcome == Outcome::never_started || !job.ended());
  if (refund) scopes_.refund(job.scope, std::exchange(job.charged_ms, 0));
  if (refund) entry.job.charged_ms = 0;
  // One whose end is unknown may yet be running somewhere.
  job.holds_slot = entry.job.holds_slot && job.outcome == Outcome::unknown;
  if (std::exchange(entry.job.holds_slot, job.holds_slot) && !job.holds_slot) scopes_.free_slot(job.scope);
  Changes changes{Change::put(job.id, job)};
  if (refund) add_ledgers(changes, job.scope);
  if (job.ended()) {
    changes.push_back(Change::erase<PendingJob>(job.id));
    entry.pending.reset();
    entry.streams.reset();
  }
  if (job.outcome == Outcome::refused) entry.job = job;  // Its client is told without waiting.

  parts_.write(std::move(changes), [=, this](const Result<>& written) {
    const auto found = entries_.find(job.id);
    // One that was to be queued again may have been aborted meanwhile.
    const bool current = found != entries_.end() && (job.ended() || found->second.pending);
    if (current) found->second.job = job;
    if (current) publish(found->second);
    if (current && !written) {
      log::error("the state of job ", job.id, " is not yet saved: ", written.error().message);
      if (refund) scopes_.refund(job.scope, unsaved.charged_ms, -1);
      found->second.timer = parts_.loop.after(2s, [=, this] { settle(unsaved, instance, back_off); });
      return;
    }
    parts_.instances.remove(instance);
    if (!current) return;
    if (!job.ended()) return wait_turn(found->second, back_off);
    job.holds_slot ? sweep_slot(job.id) : add_to_history(job.id);
  });
  start_waiting();
}

void Jobs::sweep_slot(const std::string& id) {
  reaper_.when_clean([this, id] {
    Job& job = entries_.at(id).job;
    job.holds_slot = false;
    scopes_.free_slot(job.scope);
    parts_.store.write_lazily({Change::put(id, job)});
    add_to_history(id);
    start_waiting();
  });
}

void Jobs::release(const std::string& id) {
  const auto found = entries_.find(id);
  if (held_.erase(id) > 0 && found != entries_.end() && found->second.job.ended() && !found->second.job.holds_slot)
    add_to_history(id);
}

void Jobs::add_to_history(const std::string& id) {
  if (held_.contains(id)) return parts_.changed();
  ended_.push_back(id);
  while (ended_.size() > config_.history) forget_oldest(INT64_MAX);
}

bool Jobs::forget_oldest(int64_t before_ms) {
  if (ended_.empty() || entries_.at(ended_.front()).job.ended_ms >= before_ms) return false;
  const auto oldest = entries_.extract(ended_.front());
  ended_.pop_front();
  // A client that follows a log makes its folder, even for an attempt that never starts.
  for (const std::string& log : {oldest.key(), oldest.mapped().job.instance}) {
    if (const auto removed = log.empty() ? Result<>() : remove_tree(cat(parts_.log_root, '/', log)); !removed)
      log::warning(removed.error().message);
  }
  parts_.store.write_lazily({Change::erase<Job>(oldest.key())});
  return true;
}

void Jobs::publish(Entry& entry) {
  const Job& job = entry.job;
  parts_.events.emit(cat("job.", name_of(job.outcome)), job.project,
                     Json::object({{"id", job.id}, {"exit_code", to_json(job.exit_code)}}));
  publish_to(entry.feeds, job);
  parts_.changed();
}

void Jobs::watch(const std::string& id, const std::shared_ptr<JobFeed>& feed) {
  Entry& entry = entries_.at(id);
  if (!entry.job.ended()) entry.feeds.push_back(feed);
  feed->publish(entry.job);
}

std::vector<Job> Jobs::list(const std::string& project) const {
  std::vector<Job> jobs;
  for (const auto& [id, entry] : entries_) {
    if (project.empty() || entry.job.project == project) jobs.push_back(entry.job);
  }
  std::stable_sort(jobs.begin(), jobs.end(), [](const Job& a, const Job& b) { return a.created_ms < b.created_ms; });
  return jobs;
}

Result<Job> Jobs::find(const std::string& id, const std::string& project) const {
  return find_job(entries_, &Entry::job, id, project);
}

}  // namespace berth
