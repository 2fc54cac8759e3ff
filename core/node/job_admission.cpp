// Jobs: from a submission, through the gates and the queue, to its start.
#include "core/model/back_off.hpp"
#include "core/model/identity.hpp"
#include "core/node/jobs.hpp"
#include "core/store/disk.hpp"
#include "support/launch.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

bool may_retry(const Job& job, const PendingJob& pending, const Error& error) {
  return is_outage(error) && job.retried < pending.spec.retries;
}

/// Later attempts use the same backend and image.
void pin(Job& job, PendingJob& pending, const LaunchPlan& plan) {
  job.backend = pending.spec.backend = plan.record.backend;
  job.command = plan.request.argv;
  pending.image = plan.request.image;
}

}  // namespace

bool Jobs::answer_by_key(const JobKey& key, const JobOrder& order, const Accepted& accepted) {
  if (const auto first = twins_.find(key.key); first != twins_.end()) {
    first->second.emplace_back([this, order, accepted] { submit(order, accepted); });
    return true;
  }
  const auto earlier = keys_.find(key);
  if (earlier && !*earlier) return false;
  if (!earlier) {
    accepted(earlier.error());
  } else if (!entries_.contains(**earlier)) {
    accepted(fail(Status::conflict, "that idempotency key belongs to job ", **earlier,
                  ", which has ended and left the history"));
  } else {
    watch(**earlier, order.feed);
    accepted(AcceptedJob{entries_.at(**earlier).job});
  }
  return true;
}

void Jobs::submit(JobOrder order, const Accepted& accepted) {
  const auto spec = with_distrust(order.spec, config_.untrusted);
  if (const auto valid = spec ? scopes_.check_name(spec->scope) : spec.error(); !valid) return accepted(valid.error());
  if (const auto elsewhere = misfit(spec->siting, parts_.name))
    return accepted(invalid(*elsewhere, ", and this node is ", parts_.name.id));
  Entry entry{.job = {.id = order.assignment ? order.assignment->decision : new_id(),
                      .project = order.project,
                      .image = spec->image,
                      .command = spec->command.value_or(Strings{}),
                      .backend = spec->backend,
                      .created_ms = now_ms(),
                      .scope = spec->scope,
                      .node = parts_.name.id}};
  const auto key =
      spec->idempotency_key.empty() ? std::nullopt : std::optional(JobKeys::key_for(entry.job, order.spec));
  if (key && answer_by_key(*key, order, accepted)) return;
  if (const auto room = check_disk(parts_.log_root); !room) return accepted(room.error());
  if (key) twins_[key->key];
  entry.pending = {entry.job.id, ++last_sequence_, *spec};
  entry.streams = std::move(order.streams);
  Changes changes = key ? Changes{Change::put(key->key, *key)} : Changes{};
  if (const auto& assignment = order.assignment) {
    entry.pending->image = assignment->version.image;
    entry.pending->tier = assignment->tier;
    changes.push_back(Change::put(assignment->decision, *assignment));
  }

  const Accepted answer = [this, key, feed = order.feed, assigned = order.assignment.has_value(),
                           accepted](const Result<AcceptedJob>& outcome) {
    if (outcome && assigned) held_.insert(outcome->job.id);
    if (outcome && feed) watch(outcome->job.id, feed);
    if (outcome && key)
      parts_.store.write_lazily(keys_.add(*key, [this](const std::string& id) { return entries_.contains(id); }));
    accepted(outcome);
    for (const auto& twin : key ? twins_.extract(key->key).mapped() : decltype(twins_)::mapped_type()) twin();
  };
  // The entry is moved out, so that the client's streams close when the job is done with them.
  const auto held = std::make_shared<Entry>(std::move(entry));
  pass_gates(*held,
             [=, this](const Result<LaunchPlan>& plan) { admit(std::exchange(*held, {}), plan, changes, answer); });
}

void Jobs::pass_gates(const Entry& entry, std::function<void(Result<LaunchPlan>)> done) {
  const PendingJob& pending = *entry.pending;
  plan_launch(parts_,
              {.id = pending.id_spent ? new_id() : pending.id,
               .spec = pending.spec,
               .image = pending.image ? parts_.images.find(*pending.image) : parts_.images.find(pending.spec.image),
               .streams = entry.streams,
               .project = entry.job.project,
               .pinned_digest = pending.image.value_or(ImageId{}).digest,
               .tier = pending.tier,
               .defaults = pending.spec.defaults},
              std::move(done));
}

void Jobs::admit(Entry entry, const Result<LaunchPlan>& plan, Changes changes, const Accepted& accepted) {
  Job& job = entry.job;
  const std::string id = job.id;
  // A client answers a missing image by pulling it and asking again, which is still one job.
  if (!plan && plan.error().status == Status::not_found) return accepted(plan.error());
  const auto full = scopes_.full(job.scope);
  auto admissible =
      plan || may_retry(job, *entry.pending, plan.error()) ? scopes_.check_budget(job.scope, now_ms()) : plan.error();
  if (admissible && full && queue_.size() >= max_queued_jobs)
    admissible = fail(Status::conflict, max_queued_jobs, " jobs are already queued");
  if (plan) pin(job, *entry.pending, *plan);
  if (plan && (full || !admissible)) parts_.network.release(plan->record.id);
  if (!admissible) {
    refuse(entries_[id] = std::move(entry), admissible.error());
    return accepted(admissible.error());
  }
  // Until a backend has answered it is not known to take streams, and output can be had from the log.
  const bool attached = plan ? plan->request.streams.has_value() : entry.streams && entry.pending->spec.open_stdin;
  if (!attached) entry.streams.reset();

  const auto held = std::make_shared<Entry>(std::move(entry));
  const auto recorded = [=, this, launched = plan && !full, failed = !plan,
                         image = plan ? plan->image : nullptr](const Result<>& written) {
    if (!written) return accepted(written.error());
    Entry& added = entries_[id] = std::exchange(*held, {});
    accepted(AcceptedJob{added.job, attached});
    if (!launched) wait_turn(added, failed);
  };
  if (plan && !full) {
    scopes_.take_slot(held->job.scope);
    // A plain job's environment never reaches the disk, at the price that a crash can leave it never started.
    if (held->job.scope.empty() && held->pending->spec.retries == 0 && changes.empty()) held->pending->keep = false;
    return launch(*held, *plan, std::move(changes), recorded);
  }
  held->job.reason = plan ? "it waits for a slot in " + *full : plan.error().message;
  held->job.retried = plan ? 0 : 1;
  changes.insert(changes.end(), {Change::put(id, held->job), Change::put(id, *held->pending)});
  parts_.write(std::move(changes), recorded);
}

// The slot is already taken.
void Jobs::launch(Entry& entry, const LaunchPlan& plan, Changes changes,
                  const std::function<void(Result<>)>& recorded) {
  Job& job = entry.job;
  job.instance = plan.record.id;
  job.reason.clear();
  job.holds_slot = true;
  job.charged_ms = scopes_.charge(job.scope, now_ms());
  if (entry.pending->spec.timeout_ms > 0) job.deadline_ms = now_ms() + entry.pending->spec.timeout_ms;
  entry.pending->id_spent = true;
  changes.insert(changes.end(), {Change::put(job.id, job), Change::put(job.instance, plan.record)});
  if (entry.pending->keep) changes.push_back(Change::put(job.id, *entry.pending));
  if (!entry.pending->keep) entry.pending.reset();
  add_ledgers(changes, job.scope);
  parts_.write(std::move(changes), [this, job, plan, recorded](const Result<>& written) {
    if (!written) {
      parts_.network.release(job.instance);
      scopes_.refund(job.scope, job.charged_ms);
      scopes_.free_slot(job.scope);
    }
    // First, so that the client hears while the backend works.
    if (written) parts_.instances.start(plan.record, plan.request, observer_of(job.id));
    recorded(written);
    if (written) arm_timeout(entries_.at(job.id));
    if (!written) start_waiting();
  });
}

void Jobs::wait_turn(Entry& entry, bool back_off) {
  const auto join_queue = [this, sequence = entry.pending->sequence, id = entry.job.id] {
    queue_[sequence] = id;
    start_waiting();
  };
  if (!back_off) return join_queue();
  entry.timer = parts_.loop.after(1ms * outage_back_off.ms_after(entry.job.retried - 1), join_queue);
}

// A job that waits for its own scope does not hold up another scope's.
void Jobs::start_waiting() {
  for (auto next = queue_.begin(); next != queue_.end() && !scopes_.full({});) {
    const std::string id = next->second;
    const std::string scope = entries_.at(id).job.scope;
    if (scopes_.full(scope)) {
      ++next;
      continue;
    }
    next = queue_.erase(next);
    scopes_.take_slot(scope);
    entries_.at(id).job.holds_slot = true;
    // Later, since a gate that fails at once comes back here.
    parts_.loop.post([this, id] {
      const auto found = entries_.find(id);
      if (found == entries_.end() || !found->second.pending) return;
      pass_gates(found->second, [this, id](const Result<LaunchPlan>& plan) { resume(id, plan); });
    });
  }
}

void Jobs::resume(const std::string& id, const Result<LaunchPlan>& plan) {
  const auto found = entries_.find(id);
  const bool aborted = found == entries_.end() || !found->second.pending;
  const auto admissible = !plan     ? plan.error()
                          : aborted ? Error{}
                                    : scopes_.check_budget(found->second.job.scope, now_ms());
  if (plan && !admissible) parts_.network.release(plan->record.id);
  if (aborted) return;
  Entry& entry = found->second;
  if (!admissible && !may_retry(entry.job, *entry.pending, admissible.error()))
    return refuse(entry, admissible.error());
  if (!admissible) {
    Job again = entry.job;
    ++again.retried;
    again.reason = admissible.error().message;
    return settle(again, {}, true);
  }
  pin(entry.job, *entry.pending, *plan);
  launch(entry, *plan, {}, [this, id](const Result<>& written) {
    if (written) return;
    Entry& failed = entries_.at(id);
    failed.job.instance.clear();
    failed.job.holds_slot = false;
    failed.job.charged_ms = 0;
    refuse(failed, written.error());
  });
}

void Jobs::refuse(Entry& entry, const Error& why) {
  Job job = entry.job;
  job.outcome = Outcome::refused;
  job.reason = why.message;
  job.exit_code = exit_launch_failed;
  job.ended_ms = now_ms();
  settle(job, {});
}

}  // namespace berth
