// SPDX-License-Identifier: Apache-2.0
#include "core/node/jobs/job_table.hpp"

#include "core/runtime/log_history.hpp"

namespace berth::node {

JobEntry& JobTable::add(JobEntry entry) {
  const std::string id = entry.job.id;
  return entries_[id] = std::move(entry);
}

void JobTable::add_ledgers(store::Changes& changes, const Job& job) const {
  for (const Ledger& ledger : book.ledgers_of(job)) changes.push_back(store::Change::put(ledger.scope, ledger));
}

void JobTable::watch(const std::string& id, const std::shared_ptr<engine::JobFeed>& feed) {
  JobEntry& entry = entries_.at(id);
  if (!entry.job.ended()) entry.feeds.push_back(feed);
  feed->publish(entry.job);
}

void JobTable::publish(JobEntry& entry) {
  engine::emit_outcome(parts_.events, entry.job);
  engine::publish_to(entry.feeds, entry.job);
  parts_.changed();
}

void JobTable::release(const std::string& id) {
  const JobEntry* entry = get(id);
  if (held_.erase(id) > 0 && entry != nullptr && entry->job.ended() && !entry->job.holds_slot)
    add_to_history(entry->job);
}

void JobTable::add_to_history(const Job& job) {
  if (held_.contains(job.id)) return parts_.changed();
  const std::string& log = job.instance.empty() ? job.id : job.instance;
  for (book.add_to_history(job, runtime::bytes_of_log(cat(parts_.log_root, '/', log))); forget_oldest();) continue;
}

bool JobTable::forget_oldest(int64_t before_ms) {
  const auto id = book.drop_oldest(before_ms);
  if (!id) return false;
  // A client that follows a log makes its folder, even for an attempt that never starts.
  for (const std::string& log : {*id, entries_.extract(*id).mapped().job.instance}) {
    if (!log.empty()) runtime::remove_log(cat(parts_.log_root, '/', log));
  }
  parts_.store.write_lazily({store::Change::erase<Job>(*id)});
  return true;
}

}  // namespace berth::node
