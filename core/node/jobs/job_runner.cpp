// SPDX-License-Identifier: Apache-2.0
#include "core/node/jobs/job_runner.hpp"

#include "core/base/log.hpp"
#include "internal/failpoint.hpp"

namespace berth::node {

void JobRunner::launch(JobEntry& entry, const LaunchPlan& plan, store::Changes changes,
                       const std::function<void(Result<>)>& recorded) {
  Job& job = entry.job;
  job.instance = plan.record.id;
  jobs_.book.charge(job, parts_.clock.wall_ms());
  if (entry.pending->spec.timeout_ms > 0) job.deadline_ms = parts_.clock.wall_ms() + entry.pending->spec.timeout_ms;
  entry.pending->id_spent = true;
  changes.insert(changes.end(), {store::Change::put(job.id, job), store::Change::put(job.instance, plan.record)});
  if (entry.pending->keep) changes.push_back(store::Change::put(job.id, *entry.pending));
  if (!entry.pending->keep) entry.pending.reset();
  jobs_.add_ledgers(changes, job);
  parts_.write(std::move(changes), [this, job, plan, recorded](const Result<>& written) mutable {
    if (!written) {
      parts_.network.release(job.instance);
      jobs_.book.refund(job);
      jobs_.book.free_slot(job);
    }
    // First, so that the client hears while the backend works.
    if (written) parts_.instances.start(plan.record, plan.request, observer_of(job.id));
    recorded(written);
    written ? arm_timeout(jobs_.at(job.id)) : queue_.advance();
  });
}

runtime::Instances::Observer JobRunner::observer_of(const std::string& id) {
  const auto running = [this, id](const NetworkStatus& /*where*/) {
    JobEntry& entry = jobs_.at(id);
    entry.job.outcome = Outcome::running;
    if (std::exchange(entry.job.unanswered, false)) entry.job.reason.clear();  // An earlier daemon may have stored it.
    entry.job.awaits_input = entry.job.awaits_input && !entry.input_ended;
    entry.streams.reset();
    if (!failpoint("requeued_job") && std::exchange(entry.pending, std::nullopt))
      parts_.store.write_lazily({store::Change::erase<PendingJob>(id)});
    parts_.store.write_lazily({store::Change::put(id, entry.job)});
    jobs_.publish(entry);
  };
  const auto doubt = [this, id](const std::string& reason, bool lasting) {
    JobEntry& entry = jobs_.at(id);
    // A reason tells the client of a queued job that it has been accepted.
    const std::string shown =
        !reason.empty() && (lasting || entry.job.outcome == Outcome::running) ? reason : entry.job.message;
    if (std::tie(entry.job.reason, entry.job.unanswered) == std::tie(shown, lasting)) return;
    std::tie(entry.job.reason, entry.job.unanswered) = std::tie(shown, lasting);
    engine::publish_to(entry.feeds, entry.job);
    parts_.changed();
  };
  const auto message = [this, id](const std::string& text) {
    Job& job = jobs_.at(id).job;
    job.message = text;
    if (!job.unanswered) job.reason = text;
    parts_.changed();
  };
  return {.running = running,
          .ended = [this, id](const ExitRecord& exit) { on_exit(id, exit); },
          .doubt = doubt,
          .message = message};
}

void JobRunner::note_input_ended(const std::string& id) {
  JobEntry* entry = jobs_.get(id);
  if (entry == nullptr) return;
  entry->input_ended = true;
  if (entry->job.outcome != Outcome::running || entry->job.ended_ms || !std::exchange(entry->job.awaits_input, false))
    return;
  parts_.write({store::Change::put(id, entry->job)}, [](const Result<>& /*written*/) {});
  parts_.changed();
}

void JobRunner::arm_timeout(JobEntry& entry) {
  if (entry.job.deadline_ms == 0) return;
  // After a restart, give adoption a moment to find that the job ended in time.
  const int64_t left = std::max<int64_t>(entry.job.deadline_ms - parts_.clock.wall_ms(), 100);
  entry.timer = parts_.clock.after(left, [this, id = entry.job.id] { (void)stop(id, Outcome::timed_out, {}); });
}

Result<> JobRunner::stop(const std::string& id, Outcome why, std::optional<int> signal) {
  Job& job = jobs_.at(id).job;
  if (job.ended() || job.ended_ms) return {};
  if (job.instance.empty()) {
    Job aborted = job;
    policy::end_job(aborted, why, policy::aborted_in_queue, parts_.clock.wall_ms());
    end_attempt(aborted, {});
    return {};
  }
  if (parts_.registry.find(job.backend) == nullptr) return parts_.instances.stop(job.instance, signal);
  job.ending = job.ending.value_or(why);
  // Stopping is never held up by a full disk, so a failure to record the intent is not one to stop.
  parts_.write({store::Change::put(id, job)}, [this, instance = job.instance, signal](const Result<>& /*written*/) {
    (void)parts_.instances.stop(instance, signal);
  });
  return {};
}

void JobRunner::on_exit(const std::string& id, const ExitRecord& exit) {
  JobEntry& entry = jobs_.at(id);
  const std::string instance = entry.job.instance;
  entry.job.unanswered = false;
  const bool outage =
      entry.pending && parts_.instances.outage(instance) && entry.job.retried < entry.pending->spec.retries;
  const bool interrupted = entry.pending && std::exchange(entry.adopted, false) && !entry.job.awaits_input;
  if ((!exit.started || failpoint("requeued_job")) && !entry.job.ending && (outage || interrupted)) {
    Job again = entry.job;
    again.outcome = Outcome::queued;
    again.instance.clear();
    again.deadline_ms = 0;
    again.retried += outage ? 1 : 0;
    again.reason = exit.message;
    return end_attempt(again, instance, outage);
  }
  const backends::LoadedBackend& backend = *parts_.registry.find(entry.job.backend);
  Job job = conclude(entry.job, exit, backend.manifest.never_started_codes);
  if (job.outcome == Outcome::timed_out) job.reason = "the job ran past its timeout";
  // That may be why it had to be stopped, or why stopping it took so long.
  for (const char* operation : {operations::start.name, operations::stop.name}) {
    const auto* fault = backend.dispatcher->faults.in(operation);
    if (fault == nullptr || !entry.job.ending || Deadline::Clock::now() - fault->last > std::chrono::seconds(15))
      continue;
    job.reason += cat(job.reason.empty() ? "" : "; ", "backend ", job.backend, ": ", fault->error.message);
    break;
  }
  if (job.outcome == Outcome::aborted && parts_.shutting_down) job.reason = "the machine shut down";
  log::write(job.outcome == Outcome::oom_killed ? LogLevel::warning : LogLevel::debug,
             cat("job ", id, ' ', name_of(job.outcome), job.reason.empty() ? "" : ": ", job.reason));
  end_attempt(job, instance);
}

void JobRunner::refuse(JobEntry& entry, const Error& why) {
  Job job = entry.job;
  policy::end_job(job, Outcome::refused, why.message, parts_.clock.wall_ms());
  end_attempt(job, {});
}

void JobRunner::end_attempt(Job job, const std::string& instance, bool back_off) {
  JobEntry& entry = jobs_.at(job.id);
  job.message.clear();
  const Job unsaved = job;
  entry.timer.reset();
  if (entry.pending) queue_.leave(*entry.pending);
  // From here an abort finds it either ended or with no instance.
  entry.job.ended_ms = job.ended_ms;
  entry.job.instance = job.instance;
  const bool refunded = (job.outcome == Outcome::never_started || !job.ended()) && jobs_.book.refund(job);
  if (refunded) entry.job.charged_ms = 0;
  // One whose end is unknown may yet be running somewhere.
  if (job.outcome != Outcome::unknown) jobs_.book.free_slot(entry.job);
  job.holds_slot = entry.job.holds_slot;
  store::Changes changes{store::Change::put(job.id, job)};
  if (refunded) jobs_.add_ledgers(changes, job);
  if (job.ended()) {
    changes.push_back(store::Change::erase<PendingJob>(job.id));
    entry.pending.reset();
    entry.streams.reset();
    entry.image.reset();
  }
  if (job.outcome == Outcome::refused) entry.job = job;  // Its client is told without waiting.

  parts_.write(std::move(changes), [=, this](const Result<>& written) {
    JobEntry* current = jobs_.get(job.id);
    // One that was to be queued again may have been aborted meanwhile.
    if (current == nullptr || (!job.ended() && !current->pending)) return parts_.instances.remove(instance);
    current->job = job;
    jobs_.publish(*current);
    if (!written) {
      log::error("the state of job ", job.id, " is not yet saved: ", written.error().message);
      if (refunded) jobs_.book.undo_refund(unsaved);
      current->timer = parts_.clock.after(2000, [=, this] { end_attempt(unsaved, instance, back_off); });
      return;
    }
    parts_.instances.remove(instance);
    job.ended() ? retire(job) : queue_.join(*current, back_off);
  });
  queue_.advance();
}

void JobRunner::retire(const Job& job) {
  if (!job.holds_slot) return jobs_.add_to_history(job);
  reaper_.when_clean([this, id = job.id] {
    Job& stale = jobs_.at(id).job;
    jobs_.book.free_slot(stale);
    parts_.store.write_lazily({store::Change::put(id, stale)});
    jobs_.add_to_history(stale);
    queue_.advance();
  });
}

}  // namespace berth::node
