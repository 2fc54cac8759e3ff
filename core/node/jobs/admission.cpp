// SPDX-License-Identifier: Apache-2.0
#include "core/node/jobs/admission.hpp"

#include "core/model/back_off.hpp"
#include "core/model/syntax/names.hpp"
#include "core/store/disk.hpp"

namespace berth::node {
namespace {

bool may_retry(const Job& job, const PendingJob& pending, const Error& error) {
  return is_outage(error) && job.retried < pending.spec.retries;
}

}  // namespace

bool JobAdmission::answer_by_key(const policy::Submission& submission, const JobRequest& request,
                                 const Accepted& accepted) {
  if (const auto first = repeats_.find(submission.key->key); first != repeats_.end()) {
    first->second.emplace_back([this, request, accepted] { submit(request, accepted); });
    return true;
  }
  const auto original = jobs_.book.original_of(submission, std::bind_front(&JobTable::get, &jobs_));
  if (original && !*original) return false;
  if (original) jobs_.watch(**original, request.feed);
  accepted(original ? Result<AcceptedJob>(AcceptedJob{jobs_.at(**original).job}) : original.error());
  return true;
}

void JobAdmission::submit(JobRequest request, const Accepted& accepted) {
  const auto& assignment = request.assignment;
  auto submission = jobs_.book.open(assignment ? assignment->decision : new_id(), request.project, request.spec,
                                    parts_.clock.wall_ms());
  if (!submission) return accepted(submission.error());
  if (const auto elsewhere = unmet_constraint(request.spec.constraints, parts_.name, parts_.registry.statuses()))
    return accepted(invalid(*elsewhere, ", and this node is ", parts_.name.id));
  const auto key = submission->key;
  if (key && answer_by_key(*submission, request, accepted)) return;
  if (const auto room = store::check_disk(parts_.log_root); !room) return accepted(room.error());
  if (key) repeats_[key->key];
  // The entry is moved out of this, so that the client's streams close when the job is done with them.
  const auto entry = std::make_shared<JobEntry>(JobEntry{std::move(submission->job)});
  entry->job.node = parts_.name.id;
  entry->pending = {entry->job.id, ++last_sequence, std::move(submission->spec)};
  entry->streams = std::move(request.streams);
  store::Changes changes = key ? store::Changes{store::Change::put(key->key, *key)} : store::Changes{};
  if (assignment) {
    entry->pending->image = assignment->version.image;
    entry->pending->tier = assignment->tier;
    entry->image = parts_.images.lease(assignment->version.image.digest);
    changes.push_back(store::Change::put(assignment->decision, *assignment));
  }

  const Accepted answer = [this, key, feed = request.feed, assigned = assignment.has_value(),
                           accepted](const Result<AcceptedJob>& outcome) {
    if (outcome && assigned) jobs_.hold(outcome->job.id);
    if (outcome && feed) jobs_.watch(outcome->job.id, feed);
    for (const std::string& expired :
         outcome&& key ? jobs_.book.keep_key(*key, std::bind_front(&JobTable::get, &jobs_)) : Strings{})
      parts_.store.write_lazily({store::Change::erase<JobKey>(expired)});
    accepted(outcome);
    for (const auto& repeat : key ? repeats_.extract(key->key).mapped() : decltype(repeats_)::mapped_type()) repeat();
  };
  check_launch(*entry,
               [=, this](const Result<LaunchPlan>& plan) { admit(std::exchange(*entry, {}), plan, changes, answer); });
}

void JobAdmission::check_launch(const JobEntry& entry, std::function<void(Result<LaunchPlan>)> done) {
  const PendingJob& pending = *entry.pending;
  plan_launch(parts_,
              {.id = pending.id_spent ? new_id() : pending.id,
               .spec = pending.spec,
               .image = pending.image ? parts_.images.find(*pending.image)
                                      : find_image(parts_, pending.spec, pending.spec.platform),
               .streams = entry.streams,
               .project = entry.job.project,
               .pinned_digest = pending.image.value_or(ImageId{}).digest,
               .tier = pending.tier,
               .defaults = pending.spec.defaults,
               .platform = pending.spec.platform},
              std::move(done));
}

void JobAdmission::pin(JobEntry& entry, const LaunchPlan& plan) {
  entry.job.backend = entry.pending->spec.backend = plan.record.backend;
  entry.job.command = plan.request.argv;
  entry.pending->image = plan.request.image;
  entry.image = parts_.images.lease(plan.request.image.digest);
}

void JobAdmission::admit(JobEntry entry, const Result<LaunchPlan>& plan, store::Changes changes,
                         const Accepted& accepted) {
  // A client answers a missing image by pulling it and asking again, which is still one job.
  if (!plan && plan.error().is(images::image_missing)) return accepted(plan.error());
  const auto shortage = jobs_.book.slot_shortage(entry.job.scope);
  const auto admissible = plan || may_retry(entry.job, *entry.pending, plan.error())
                              ? jobs_.book.admit(entry.job, parts_.clock.wall_ms(), shortage ? queue_.size() : 0)
                              : plan.error();
  if (plan) pin(entry, *plan);
  if (plan && (shortage || !admissible)) parts_.network.release(plan->record.id);
  if (!admissible) {
    runner_.refuse(jobs_.add(std::move(entry)), admissible.error());
    return accepted(admissible.error());
  }
  // Until a backend has answered it is not known to take streams, and output can be had from the log.
  const bool attached = plan ? plan->request.streams.has_value() : entry.streams && entry.pending->spec.open_stdin;
  if (!attached) entry.streams.reset();
  entry.job.awaits_input = attached && entry.pending->spec.open_stdin && !entry.pending->spec.tty;

  const auto held = std::make_shared<JobEntry>(std::move(entry));
  const auto recorded = [=, this, launched = plan && !shortage, failed = !plan](const Result<>& written) {
    if (!written) return accepted(written.error());
    JobEntry& added = jobs_.add(std::exchange(*held, {}));
    accepted(AcceptedJob{added.job, attached});
    if (!launched) queue_.join(added, failed);
  };
  Job& job = held->job;
  if (plan && !shortage) {
    // A plain job's environment never reaches the disk, at the price that a crash can leave it never started.
    if (job.scope.empty() && held->pending->spec.retries == 0 && changes.empty()) held->pending->keep = false;
    return runner_.launch(*held, *plan, std::move(changes), recorded);
  }
  job.reason = plan ? *shortage : plan.error().message;
  job.retried = plan ? 0 : 1;
  changes.insert(changes.end(), {store::Change::put(job.id, job), store::Change::put(job.id, *held->pending)});
  parts_.write(std::move(changes), recorded);
}

void JobAdmission::take_turn(const std::string& id) {
  const JobEntry* entry = jobs_.get(id);
  if (entry != nullptr && entry->pending) check_launch(*entry, std::bind_front(&JobAdmission::resume, this, id));
}

void JobAdmission::resume(const std::string& id, const Result<LaunchPlan>& plan) {
  JobEntry* entry = jobs_.get(id);
  const bool aborted = entry == nullptr || !entry->pending;
  const auto admissible = !plan     ? plan.error()
                          : aborted ? Error{}
                                    : jobs_.book.admit(entry->job, parts_.clock.wall_ms());
  if (plan && !admissible) parts_.network.release(plan->record.id);
  if (aborted) return;
  if (!admissible && !may_retry(entry->job, *entry->pending, admissible.error()))
    return runner_.refuse(*entry, admissible.error());
  if (!admissible) {
    Job again = entry->job;
    ++again.retried;
    again.reason = admissible.error().message;
    return runner_.end_attempt(again, {}, true);
  }
  pin(*entry, *plan);
  runner_.launch(*entry, *plan, {}, [this, id](const Result<>& written) {
    if (written) return;
    JobEntry& failed = jobs_.at(id);
    failed.job.instance.clear();
    failed.job.holds_slot = false;
    failed.job.charged_ms = 0;
    runner_.refuse(failed, written.error());
  });
}

}  // namespace berth::node
