#pragma once

#include <deque>

#include "core/model/job.hpp"
#include "core/store/store.hpp"

namespace berth {

struct JobKey {
  static constexpr std::string_view kind = "job_key";

  std::string key;  ///< PROJECT/KEY.
  std::string job;
  std::string spec_digest;
  int64_t created_ms = 0;

  void fields(auto& field) {
    field.required("key", key);
    field.required("job", job);
    field.required("spec_digest", spec_digest);
    field.required("created_ms", created_ms);
  }
};

/// Which job each idempotency key stands for. A key lasts for a day, however short the history is, and while its job is
/// remembered.
class JobKeys {
 public:
  explicit JobKeys(std::vector<JobKey> stored);

  static JobKey key_for(const Job& job, JobSpec spec);
  /// The id of the job that already has this key. Fails if that was another job than this.
  [[nodiscard]] Result<std::optional<std::string>> find(const JobKey& key) const;
  /// Returns the removals of those that have expired.
  Changes add(const JobKey& key, const std::function<bool(const std::string& job)>& remembered);

 private:
  std::map<std::string, JobKey> keys_;
  std::deque<std::string> order_;
};

}  // namespace berth
