#include "core/node/job_keys.hpp"

#include "core/trust/digest.hpp"

namespace berth {

JobKeys::JobKeys(std::vector<JobKey> stored) {
  std::sort(stored.begin(), stored.end(), [](const JobKey& a, const JobKey& b) { return a.created_ms < b.created_ms; });
  for (const JobKey& key : stored) keys_[order_.emplace_back(key.key)] = key;
}

JobKey JobKeys::key_for(const Job& job, JobSpec spec) {
  if (spec.tty) spec.tty.emplace();  // A window's size is no part of the work.
  JobSpec asked = spec;
  asked.defaults = {};  // The daemon's choice, and no part of what the client repeats.
  return {cat(job.project, '/', spec.idempotency_key), job.id, digest_of(to_json(asked).text()), job.created_ms};
}

Result<std::optional<std::string>> JobKeys::find(const JobKey& key) const {
  const auto found = keys_.find(key.key);
  if (found == keys_.end()) return std::nullopt;
  if (found->second.spec_digest == key.spec_digest) return found->second.job;
  return fail(Status::conflict, "that idempotency key belongs to job ", found->second.job, ", which is different work");
}

Changes JobKeys::add(const JobKey& key, const std::function<bool(const std::string&)>& remembered) {
  constexpr int64_t lifetime_ms = 86'400'000;
  Changes expired;
  // Two for each one added is enough to keep up.
  for (int turn = 0; turn < 2 && !order_.empty() && keys_.at(order_.front()).created_ms + lifetime_ms < key.created_ms;
       ++turn) {
    const std::string oldest = std::move(order_.front());
    order_.pop_front();
    if (remembered(keys_.at(oldest).job)) {
      order_.push_back(oldest);
    } else {
      keys_.erase(oldest);
      expired.push_back(Change::erase<JobKey>(oldest));
    }
  }
  keys_[order_.emplace_back(key.key)] = key;
  return expired;
}

}  // namespace berth
