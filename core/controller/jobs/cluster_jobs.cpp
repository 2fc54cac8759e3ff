// SPDX-License-Identifier: Apache-2.0
#include "core/controller/jobs/cluster_jobs.hpp"

namespace berth::controller {

Result<> ClusterJobs::load() {
  auto keys = BERTH_TRY(state_.env.store.load<JobKey>());
  book_ = policy::JobBook(state_.env.jobs, std::move(keys));
  recount();
  for (const auto& [id, pending] : state_.pending_jobs.all()) loaded_unstarted_[id] = state_.jobs.at(id).instance;
  return {};
}

void ClusterJobs::doubt_loaded_jobs() {
  for (const auto& [id, decision] : loaded_unstarted_) {
    if (state_.pending_jobs.find(id) == nullptr) continue;
    const std::string now = state_.jobs.at(id).instance;
    if (now.empty()) {
      finish(edit(id), Outcome::unknown, "the job was queued in a store that has been rolled back, and may have run");
    } else if (now == decision) {
      state_.placements.edit(decision).delivered = true;
    }
  }
}

void ClusterJobs::recount() {
  std::vector<Ledger> ledgers;
  for (const auto& [scope, ledger] : state_.ledgers.all()) ledgers.push_back(ledger);
  book_.recount(ledgers);
  std::multimap<std::optional<int64_t>, const Job*> over;
  for (const auto& [id, job] : state_.jobs.all()) {
    book_.count_slot(job);
    if (!job.holds_slot && job.ended()) over.emplace(job.ended_ms, &job);
  }
  for (const auto& [ended_ms, job] : over) book_.add_to_history(*job);
}

Job& ClusterJobs::edit(const std::string& id) {
  const Job* before = state_.jobs.find(id);
  state_.then([this, id, outcome = before != nullptr ? std::optional(before->outcome) : std::nullopt] {
    const Job* job = state_.jobs.find(id);
    if (job == nullptr) return (void)watches_.erase(id);
    if (job->outcome != outcome) engine::emit_outcome(state_.env.events, *job);
    if (watches_.contains(id)) engine::publish_to(watches_.at(id).feeds, *job);
    if (job->ended()) watches_.erase(id);
  });
  return state_.jobs.edit(id);
}

void ClusterJobs::watch(const std::string& id, const std::shared_ptr<engine::JobFeed>& feed) {
  if (!state_.jobs.at(id).ended()) watches_[id].feeds.push_back(feed);
  feed->publish(state_.jobs.at(id));
}

void ClusterJobs::store_ledgers(const Job& job) {
  for (const Ledger& ledger : book_.ledgers_of(job)) state_.ledgers.edit(ledger.scope) = ledger;
}

void ClusterJobs::give_back(Job& job, bool refund) {
  book_.free_slot(job);
  if (refund && book_.refund(job)) store_ledgers(job);
}

void ClusterJobs::finish(Job& job, Outcome outcome, const std::string& reason) {
  give_back(job, outcome == Outcome::refused || outcome == Outcome::never_started);
  policy::end_job(job, outcome, reason, state_.env.clock.wall_ms());
  job.ending.reset();
  job.message.clear();
  state_.pending_jobs.erase(job.id);
  state_.audit({outcome == Outcome::refused ? "refused" : cat("job.", name_of(outcome)), job.instance, job.project,
                "job " + job.id, job.node,
                job.exit_code && reason.empty() ? cat("exit code ", *job.exit_code) : reason});
  book_.add_to_history(job);
  while (const auto dropped = book_.drop_oldest()) state_.jobs.erase(*dropped);
}

policy::Decision ClusterJobs::choose(const std::string& project, const PendingJob& pending) const {
  const JobSpec& spec = pending.spec;
  policy::ScheduleRequest request =
      basic_request(state_, job_kind, project, spec, spec.constraints, pending.image->digest, pending.platform);
  request.replicas.emplace_back();
  auto homes = homes_of(state_, named_volumes(project, spec), spec.constraints);
  if (!homes) return {.refusal = homes.error()};
  request.homes = homes.take();
  return choose_nodes(state_, nodes_, request, spec.image);
}

Result<Job> ClusterJobs::submit(const std::string& project, const JobSpec& asked, const Result<ImageTraits>& image,
                                bool attach) {
  const policy::Submission submission =
      BERTH_TRY(book_.open(state_.env.new_id(), project, asked, state_.env.clock.wall_ms()));
  const auto exists = [this](const std::string& id) { return state_.jobs.find(id) != nullptr; };
  if (const auto original = BERTH_TRY(book_.original_of(submission, exists))) return state_.jobs.at(*original);
  if (!image) return image.error();
  const Job& job = submission.job;
  const PendingJob pending{job.id, state_.head().index + 1, submission.spec, image->id, false, image->platform};
  Result<> admitted;
  BERTH_TRY(state_.transact([&] {
    (edit(job.id) = job).awaits_input = attach && asked.open_stdin && !asked.tty;
    state_.audit(
        {.event = "job.submitted", .project = project, .subject = "job " + job.id, .detail = image->id.digest});
    const auto refusal = choose(project, pending).refusal;
    admitted = refusal && refusal->status != Status::unavailable
                   ? *refusal
                   : book_.admit(job, job.created_ms, state_.pending_jobs.all().size());
    if (!admitted) {
      finish(edit(job.id), Outcome::refused, admitted.error().message);
      return Result<>();
    }
    state_.pending_jobs.edit(job.id) = pending;
    watches_[job.id].attach = attach;
    if (submission.key) state_.also_store(store::Change::put(submission.key->key, *submission.key));
    // So that one commit is enough, and yet it passes nobody in the queue.
    return state_.as({}, [this] {
      reconcile();
      return Result<>();
    });
  }));
  BERTH_TRY(admitted);
  for (const std::string& expired : submission.key ? book_.keep_key(*submission.key, exists) : Strings{})
    state_.env.store.write_lazily({store::Change::erase<JobKey>(expired)});
  return state_.jobs.at(job.id);
}

Result<> ClusterJobs::try_start(const PendingJob& pending) {
  const Job& job = state_.jobs.at(pending.id);
  JobWatch& watch = watches_[job.id];
  const auto wait = [&](const std::string& reason) {
    if (job.reason != reason) edit(job.id).reason = reason;
    return Result<>();
  };
  if (job.awaits_input && !watch.attach) return fail(Status::failed, policy::input_lost);
  if (watch.not_before_ms > state_.steady_ms()) return {};
  if (const auto shortage = book_.slot_shortage(job.scope)) return wait(*shortage);
  const policy::Decision decision = choose(job.project, pending);
  if (decision.refusal) {
    // Room comes as other work ends. A node that is away is waited for as long as it takes to count as lost.
    if (decision.crowded || !watch.kept_waiting_ms) watch.kept_waiting_ms = state_.steady_ms();
    const int64_t timeout_ms = state_.env.dead_after_ms * (pending.spec.retries - job.retried + 1);
    const bool worth_it =
        decision.refusal->status == Status::unavailable && state_.steady_ms() - *watch.kept_waiting_ms <= timeout_ms;
    return worth_it ? wait(decision.refusal->message) : *decision.refusal;
  }
  BERTH_TRY(book_.admit(job, state_.env.clock.wall_ms()));
  watch.kept_waiting_ms.reset();
  Placement placement{{}, {}, job_kind, job.project, job.id};
  placement.node = decision.choices.front().node;
  placement.backend = decision.choices.front().backend;
  placement.image = *pending.image;
  placement.resources = {pending.spec.memory_bytes};
  placement.volumes = named_volumes(job.project, pending.spec);
  Job& placed = edit(job.id);
  placed.instance = dispatch_.decide(placement, {}).decision;
  std::tie(placed.node, placed.backend) = std::tie(placement.node, placement.backend);
  book_.charge(placed, state_.env.clock.wall_ms());
  store_ledgers(placed);
  return {};
}

void ClusterJobs::mirror(const Placement& placement) {
  const Job& job = state_.jobs.at(placement.name);
  const Job* theirs =
      placement.delivered && placement.report && placement.report->job ? &*placement.report->job : nullptr;
  if (placement.delivered && state_.pending_jobs.find(job.id) != nullptr) state_.pending_jobs.erase(job.id);
  if (theirs != nullptr && theirs->ended() && !theirs->holds_slot) {
    Job& ended = edit(job.id);
    ended.command = theirs->command;
    ended.exit_code = theirs->exit_code;
    ended.awaits_input = theirs->awaits_input;
    ended.unanswered = false;
    ended.retried += theirs->retried;
    finish(ended, theirs->outcome, theirs->reason);
    return state_.direct(placement.decision, DesiredState::unload, "the work has ended");
  }
  const bool lost = nodes_.is_lost(placement.node);
  if (!lost && (theirs == nullptr || !nodes_.session(placement.node).answering)) return;
  const Outcome outcome = lost ? Outcome::unknown : theirs->outcome;
  const std::string reason = lost ? cat("the job's node, ", placement.node, ", is lost") : theirs->reason;
  const bool awaits_input = theirs != nullptr ? theirs->awaits_input : job.awaits_input;
  const bool unanswered = !lost && theirs->unanswered;
  if (std::tie(job.outcome, job.reason, job.awaits_input, job.unanswered) ==
      std::tie(outcome, reason, awaits_input, unanswered))
    return;
  Job& changed = edit(job.id);
  changed.unanswered = unanswered;
  changed.awaits_input = awaits_input;
  changed.outcome = outcome;
  changed.reason = reason;
  changed.message = lost ? "" : theirs->message;
  if (theirs != nullptr) changed.command = theirs->command;
  if (lost)
    state_.audit("alert", placement, "the node is lost, so the job's outcome is unknown; the job is not run again");
}

void ClusterJobs::reconcile() {
  for (const auto& [decision, placement] : state_.placements.all()) {
    if (placement.is_job() && placement.desired != DesiredState::unload) mirror(placement);
  }
  std::map<int64_t, const PendingJob*> queue;
  for (const auto& [id, pending] : state_.pending_jobs.all()) {
    if (state_.jobs.at(id).instance.empty()) queue[pending.sequence] = &pending;
  }
  for (const auto& [sequence, pending] : queue) {
    if (const auto started = try_start(*pending); !started)
      finish(edit(pending->id), Outcome::refused, started.error().message);
  }
}

void ClusterJobs::stop(const Job& job, std::optional<int> signal, const std::string& reason) {
  if (job.ended() && !job.holds_slot) return;
  if (job.instance.empty()) return finish(edit(job.id), Outcome::aborted, policy::aborted_in_queue);
  edit(job.id).ending = Outcome::aborted;
  state_.placements.edit(job.instance).signal = signal;
  state_.direct(job.instance, DesiredState::stop, reason);
}

Result<> ClusterJobs::abort(const std::string& id, std::optional<int> signal) {
  return state_.change([&] { stop(state_.jobs.at(id), signal, "on request"); });
}

bool ClusterJobs::fill_request(const Placement& placement, rpc::PlaceRequest& request) {
  const PendingJob* pending = state_.pending_jobs.find(placement.name);
  if (pending == nullptr || (state_.jobs.at(pending->id).awaits_input && !watches_[pending->id].attach)) return false;
  // Scopes, keys and constraints are the controller's, and `untrusted` is already spelled out.
  JobSpec& spec =
      request.job.emplace(JobSpec{{static_cast<const WorkloadSpec&>(pending->spec)}, pending->spec.timeout_ms});
  spec.retries = pending->spec.retries - state_.jobs.at(pending->id).retried;
  spec.backend = placement.backend;
  request.attach = watches_[pending->id].attach;
  spec.open_stdin = spec.open_stdin && request.attach;
  request.features = node_features({spec});
  return true;
}

void ClusterJobs::came_to_nothing(const Placement& placement, const std::optional<Error>& refusal) {
  if (placement.desired == DesiredState::unload) return;  // It had ended.
  Job& job = edit(placement.name);
  if (placement.delivered) return finish(job, Outcome::unknown, cat("node ", placement.node, " no longer has it"));
  const PendingJob& pending = state_.pending_jobs.at(job.id);
  give_back(job, true);
  if (job.ending) return finish(job, Outcome::aborted, policy::aborted_in_queue);
  // Its client has been told that it will not run again.
  if (job.outcome == Outcome::unknown) return finish(job, Outcome::never_started, "the job never reached its node");
  const bool answered = refusal && !refusal->is(never_sent) && refusal->status != Status::cancelled;
  if (answered && (!is_outage(*refusal) || job.retried >= pending.spec.retries))
    return finish(job, Outcome::refused, cat("node ", placement.node, ": ", refusal->message));
  job.instance.clear();
  job.node.clear();
  if (!refusal) return;
  job.reason = refusal->message;
  job.retried += answered ? 1 : 0;
  JobWatch& watch = watches_[job.id];
  watch.not_before_ms = state_.steady_ms() + outage_back_off.ms_after(watch.setbacks++);
}

}  // namespace berth::controller
