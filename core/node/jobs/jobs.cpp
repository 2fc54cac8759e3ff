// SPDX-License-Identifier: Apache-2.0
#include "core/node/jobs/jobs.hpp"

namespace berth::node {

Result<StoredJobs> StoredJobs::load(store::Store& store) {
  StoredJobs stored{BERTH_TRY(store.load<Job>())};
  stored.pending = BERTH_TRY(store.load<PendingJob>());
  stored.ledgers = BERTH_TRY(store.load<Ledger>());
  stored.keys = BERTH_TRY(store.load<JobKey>());
  return stored;
}

Jobs::Jobs(const NodeParts& parts, Reaper& reaper, const JobsConfig& config, StoredJobs stored,
           std::vector<InstanceRecord>& instances)
    : table(parts, config, std::move(stored.keys)),
      queue(parts, table, [this](const std::string& id) { admission.take_turn(id); }),
      runner(parts, table, queue, reaper),
      admission(parts, table, queue, runner) {
  for (const std::string& id : stored.held) table.hold(id);
  table.book.recount(stored.ledgers);
  std::ranges::sort(stored.jobs, {}, &Job::ended_ms);
  StringMap owners;
  for (Job& job : stored.jobs) {
    if (!std::exchange(job.message, {}).empty()) job.reason.clear();  // It may have been replaced since it was stored.
    table.add({.job = job, .adopted = !job.instance.empty()});
    table.book.count_slot(job);
    if (!job.ended()) owners[job.instance] = job.id;
  }
  std::erase_if(instances, [&](const InstanceRecord& instance) {
    if (owners.contains(instance.id)) parts.instances.adopt(instance, runner.observer_of(owners.at(instance.id)));
    return owners.contains(instance.id);
  });
  std::ranges::sort(stored.pending, {}, &PendingJob::sequence);
  for (PendingJob& pending : stored.pending) {
    admission.last_sequence = pending.sequence;
    JobEntry* entry = table.get(pending.id);
    if (entry == nullptr || entry->job.ended()) continue;
    pending.spec.open_stdin = false;  // Its client's input ended with the last daemon.
    entry->pending = pending;
    if (pending.image) entry->image = parts.images.lease(pending.image->digest);
    if (entry->job.instance.empty()) queue.join(*entry, false);
  }
  for (const Job& job : stored.jobs) {
    if (job.ended()) {
      runner.retire(job);
    } else if (job.awaits_input && job.instance.empty()) {
      runner.refuse(table.at(job.id), fail(Status::failed, policy::input_lost));
    } else if (job.ending) {
      (void)parts.instances.stop(job.instance);
    } else {
      runner.arm_timeout(table.at(job.id));
    }
  }
}

}  // namespace berth::node
