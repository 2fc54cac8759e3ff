#include "core/cluster/job_queue.hpp"

#include "core/model/back_off.hpp"
#include "core/runtime/instances.hpp"
#include "support/launch.hpp"

namespace berth {

Result<> JobQueue::load() {
  keys_ = JobKeys(BERTH_TRY(state_.env.store.load<JobKey>()));
  recount();
  return {};
}

void JobQueue::recount() {
  std::vector<Ledger> ledgers;
  for (const auto& [scope, ledger] : state_.ledgers.all()) ledgers.push_back(ledger);
  scopes_ = Scopes(state_.env.jobs.scopes, ledgers);
  history_.clear();
  for (const auto& [id, job] : state_.jobs.all()) {
    if (job.holds_slot) scopes_.take_slot(job.scope);
    if (!job.holds_slot && job.ended()) history_.push_back(id);
  }
  std::sort(history_.begin(), history_.end(),
            [this](const auto& a, const auto& b) { return state_.jobs.at(a).ended_ms < state_.jobs.at(b).ended_ms; });
}

Job& JobQueue::edit(const std::string& id) {
  const Job* before = state_.jobs.find(id);
  state_.then([this, id, outcome = before != nullptr ? std::optional(before->outcome) : std::nullopt] {
    const Job* job = state_.jobs.find(id);
    if (job == nullptr) return (void)attention_.erase(id);
    if (job->outcome != outcome) {
      state_.env.events.emit(cat("job.", name_of(job->outcome)), job->project,
                             Json::object({{"id", id}, {"exit_code", to_json(job->exit_code)}}));
    }
    if (attention_.contains(id)) publish_to(attention_.at(id).feeds, *job);
    if (job->ended()) attention_.erase(id);
  });
  return state_.jobs.edit(id);
}

void JobQueue::watch(const std::string& id, const std::shared_ptr<JobFeed>& feed) {
  if (!state_.jobs.at(id).ended()) attention_[id].feeds.push_back(feed);
  feed->publish(state_.jobs.at(id));
}

void JobQueue::store_ledgers(const std::string& scope) {
  for (const Ledger& ledger : scopes_.ledgers_of(scope)) state_.ledgers.edit(ledger.scope) = ledger;
}

void JobQueue::give_back(Job& job, bool refund) {
  if (std::exchange(job.holds_slot, false)) scopes_.free_slot(job.scope);
  if (!refund || job.charged_ms == 0) return;
  scopes_.refund(job.scope, std::exchange(job.charged_ms, 0));
  store_ledgers(job.scope);
}

void JobQueue::finish(Job& job, Outcome outcome, const std::string& reason) {
  const bool never_ran = outcome == Outcome::refused || outcome == Outcome::never_started;
  give_back(job, never_ran);
  job.outcome = outcome;
  job.reason = reason;
  job.ending.reset();
  job.ended_ms = state_.env.clock.wall_ms();
  if (never_ran && !job.exit_code) job.exit_code = exit_launch_failed;
  state_.pending_jobs.erase(job.id);
  state_.chain({outcome == Outcome::refused ? "refused" : cat("job.", name_of(outcome)), job.instance, job.project,
                "job " + job.id, job.node,
                job.exit_code && reason.empty() ? cat("exit code ", *job.exit_code) : reason});
  for (history_.push_back(job.id); history_.size() > state_.env.jobs.history; history_.pop_front())
    state_.jobs.erase(history_.front());
}

Decision JobQueue::choose(const std::string& project, const PendingJob& pending) const {
  const JobSpec& spec = pending.spec;
  Order order = order_for(state_, job_kind, project, spec, spec.siting, pending.image->digest);
  order.wish.platform = pending.platform;
  order.replicas.emplace_back();
  auto homes = homes_of(state_, named_volumes(project, spec), spec.siting);
  if (!homes) return {.refusal = homes.error()};
  order.homes = homes.take();
  return choose_sites(state_, targets_, order, spec.image);
}

Result<Job> JobQueue::submit(const std::string& project, const JobSpec& asked, const ImageTraits& image, bool attach,
                             const Result<>& room) {
  PendingJob pending{.spec = BERTH_TRY(with_distrust(asked, state_.env.jobs.untrusted))};
  pending.image = image.id;
  pending.platform = image.platform;
  BERTH_TRY(scopes_.check_name(asked.scope));
  const Job job{.id = state_.env.new_id(),
                .project = project,
                .image = asked.image,
                .command = asked.command.value_or(Strings{}),
                .backend = asked.backend,
                .created_ms = state_.env.clock.wall_ms(),
                .scope = asked.scope};
  const auto key = asked.idempotency_key.empty() ? std::nullopt : std::optional(JobKeys::key_for(job, asked));
  if (const auto earlier = key ? BERTH_TRY(keys_.find(*key)) : std::nullopt) {
    if (const Job* same = state_.jobs.find(*earlier)) return *same;
    return fail(Status::conflict, "that idempotency key belongs to job ", *earlier,
                ", which has ended and left the history");
  }
  BERTH_TRY(room);
  pending.id = job.id;
  pending.sequence = state_.head().index + 1;
  Result<> admitted;
  BERTH_TRY(state_.transact([&] {
    edit(job.id) = job;
    state_.chain({.event = "job.submitted", .project = project, .subject = "job " + job.id, .detail = image.id.digest});
    const Decision decision = choose(project, pending);
    admitted = scopes_.check_budget(job.scope, job.created_ms);
    if (decision.refusal && decision.refusal->status != Status::unavailable) admitted = *decision.refusal;
    if (state_.pending_jobs.all().size() >= max_queued_jobs)
      admitted = fail(Status::conflict, max_queued_jobs, " jobs are already queued");
    if (!admitted) {
      finish(edit(job.id), Outcome::refused, admitted.error().message);
      return Result<>();
    }
    state_.pending_jobs.edit(job.id) = pending;
    attention_[job.id].attach = attach;
    if (key) state_.also_store(Change::put(key->key, *key));
    reconcile();  // So that one commit is enough, and yet it passes nobody in the queue.
    return Result<>();
  }));
  BERTH_TRY(admitted);
  if (key)
    state_.env.store.write_lazily(
        keys_.add(*key, [this](const std::string& id) { return state_.jobs.find(id) != nullptr; }));
  return state_.jobs.at(job.id);
}

Result<> JobQueue::try_start(const PendingJob& pending) {
  const Job& job = state_.jobs.at(pending.id);
  Attention& attention = attention_[job.id];
  const auto wait = [&](const std::string& reason) {
    if (job.reason != reason) edit(job.id).reason = reason;
    return Result<>();
  };
  if (attention.not_before_ms > state_.steady_ms()) return {};
  if (const auto full = scopes_.full(job.scope)) return wait("it waits for a slot in " + *full);
  const Decision decision = choose(job.project, pending);
  if (decision.refusal) {
    // Room comes as other work ends. A node that is away is waited for as long as it takes to count as lost.
    if (decision.crowded || !attention.kept_waiting_ms) attention.kept_waiting_ms = state_.steady_ms();
    const int64_t patience_ms = state_.env.dead_after_ms * (pending.spec.retries - job.retried + 1);
    const bool worth_it = decision.refusal->status == Status::unavailable &&
                          state_.steady_ms() - *attention.kept_waiting_ms <= patience_ms;
    return worth_it ? wait(decision.refusal->message) : *decision.refusal;
  }
  BERTH_TRY(scopes_.check_budget(job.scope, state_.env.clock.wall_ms()));
  attention.kept_waiting_ms.reset();
  Placement placement{{}, {}, job_kind, job.project, job.id};
  placement.node = decision.choices.front().node;
  placement.backend = decision.choices.front().backend;
  placement.image = *pending.image;
  placement.demand = {pending.spec.memory_bytes};
  placement.volumes = named_volumes(job.project, pending.spec);
  Job& placed = edit(job.id);
  placed.instance = dispatch_.decide(placement, {}).decision;
  std::tie(placed.node, placed.backend) = std::tie(placement.node, placement.backend);
  placed.reason.clear();
  placed.holds_slot = true;
  scopes_.take_slot(job.scope);
  placed.charged_ms = scopes_.charge(job.scope, state_.env.clock.wall_ms());
  store_ledgers(job.scope);
  return {};
}

void JobQueue::mirror(const Placement& placement) {
  const Job& job = state_.jobs.at(placement.name);
  const Job* theirs =
      placement.settled && placement.report && placement.report->job ? &*placement.report->job : nullptr;
  if (placement.settled && state_.pending_jobs.find(job.id) != nullptr) state_.pending_jobs.erase(job.id);
  if (theirs != nullptr && theirs->ended() && !theirs->holds_slot) {
    Job& ended = edit(job.id);
    ended.command = theirs->command;
    ended.exit_code = theirs->exit_code;
    ended.retried += theirs->retried;
    finish(ended, theirs->outcome, theirs->reason);
    return state_.direct(placement.decision, Want::unload, "it has ended");
  }
  const bool lost = targets_.is_lost(placement.node);
  if (!lost && (theirs == nullptr || !targets_.contact(placement.node).answering)) return;
  const Outcome outcome = lost ? Outcome::unknown : theirs->outcome;
  const std::string reason = lost ? cat("its node, ", placement.node, ", is lost") : theirs->reason;
  if (job.outcome == outcome && job.reason == reason) return;
  Job& changed = edit(job.id);
  changed.outcome = outcome;
  changed.reason = reason;
  if (theirs != nullptr) changed.command = theirs->command;
  if (lost) state_.chain("alert", placement, "its node is lost, so its outcome is unknown; it is not run again");
}

void JobQueue::reconcile() {
  for (const auto& [decision, placement] : state_.placements.all()) {
    if (placement.is_job() && placement.want != Want::unload) mirror(placement);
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

void JobQueue::stop(const Job& job, std::optional<int> signal, const std::string& reason) {
  if (job.ended() && !job.holds_slot) return;
  if (job.instance.empty()) return finish(edit(job.id), Outcome::aborted, "it had not started");
  edit(job.id).ending = Outcome::aborted;
  state_.placements.edit(job.instance).signal = signal;
  state_.direct(job.instance, Want::stop, reason);
}

Result<> JobQueue::abort(const std::string& id, std::optional<int> signal) {
  return state_.transact([&] {
    stop(state_.jobs.at(id), signal, "on request");
    return Result<>();
  });
}

bool JobQueue::fill_request(const Placement& placement, PlaceRequest& request) {
  const PendingJob* pending = state_.pending_jobs.find(placement.name);
  if (pending == nullptr) return false;
  // Scopes, keys and siting are the controller's, and `untrusted` is already spelled out.
  JobSpec& spec =
      request.job.emplace(JobSpec{{static_cast<const WorkloadSpec&>(pending->spec)}, pending->spec.timeout_ms});
  spec.retries = pending->spec.retries - state_.jobs.at(pending->id).retried;
  spec.backend = placement.backend;
  request.attach = attention_[pending->id].attach;
  spec.open_stdin = spec.open_stdin && request.attach;
  request.features = node_features({spec});
  return true;
}

void JobQueue::came_to_nothing(const Placement& placement, const std::optional<Error>& refusal) {
  if (placement.want == Want::unload) return;  // It had ended.
  Job& job = edit(placement.name);
  if (placement.settled) return finish(job, Outcome::unknown, cat("node ", placement.node, " no longer has it"));
  const PendingJob& pending = state_.pending_jobs.at(job.id);
  give_back(job, true);
  if (job.ending) return finish(job, Outcome::aborted, "it had not started");
  // Its client has been told that it will not run again.
  if (job.outcome == Outcome::unknown) return finish(job, Outcome::never_started, "it never reached its node");
  const bool answered = refusal && refusal->status != Status::cancelled;
  if (answered && (!is_outage(*refusal) || job.retried >= pending.spec.retries))
    return finish(job, Outcome::refused, cat("node ", placement.node, ": ", refusal->message));
  job.instance.clear();
  job.node.clear();
  if (!refusal) return;
  job.reason = refusal->message;
  job.retried += answered ? 1 : 0;
  Attention& attention = attention_[job.id];
  attention.not_before_ms = state_.steady_ms() + outage_back_off.ms_after(attention.setbacks++);
}

}  // namespace berth
