// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/model/constraints.hpp"
#include "core/model/settings/trust_config.hpp"
#include "core/model/workload.hpp"

namespace berth {

struct JobSpec : WorkloadSpec {
  int64_t timeout_ms = 0;
  std::string scope;
  int retries = 0;
  std::string idempotency_key;
  bool untrusted = false;
  PlacementConstraints constraints;
  Defaults defaults = Defaults::strict;
  std::string platform;  ///< Which of the image's to run.

  void fields(auto& field) {
    WorkloadSpec::fields(field);
    BERTH_FIELDS(field.optional, timeout_ms, scope, retries, idempotency_key, untrusted);
    constraints.fields(field);
    BERTH_FIELDS(field.optional, defaults, platform);
  }
};

Result<> validate(const JobSpec& spec);

inline constexpr size_t max_queued_jobs = 10'000;

/// What an untrusted job gets where it sets no limit of its own.
struct UntrustedLimits {
  int64_t memory_bytes = int64_t{512} << 20;
  int64_t cpu_millis = 1000;
  int64_t disk_bytes = int64_t{1} << 30;
  int64_t log_bytes = int64_t{10} << 20;
  int64_t timeout_ms = 600'000;
};

/// Spells out what `untrusted` stands for, if it is set.
Result<JobSpec> with_distrust(JobSpec spec, const UntrustedLimits& limits);

/// A log of about this size in all.
inline LogLimit log_limit_of(int64_t bytes) { return {bytes / 2, 2}; }

enum class Outcome { queued, running, exited, never_started, aborted, timed_out, oom_killed, refused, unknown };
constexpr std::array<std::string_view, 9> names(Outcome /*tag*/) {
  return {"queued", "running", "exited", "never_started", "aborted", "timed_out", "oom_killed", "refused", "unknown"};
}

/// A job as it is stored and shown. Its environment may hold secrets, so that is only in a PendingJob.
struct Job {
  static constexpr std::string_view kind = record_kinds::job;

  std::string id;
  std::string project;
  std::string image;
  Strings command;
  std::string backend;
  std::string instance;
  Outcome outcome = Outcome::queued;
  std::optional<Outcome> ending;  ///< Why it is being stopped, once it is.
  std::optional<int> exit_code;
  std::string reason;
  int64_t created_ms = 0;
  int64_t deadline_ms = 0;
  std::optional<int64_t> ended_ms;
  std::string scope;
  bool holds_slot = false;  ///< From just before its start until it is certainly over.
  int64_t charged_ms = 0;   ///< When it was charged to the budgets. Zero if it was not, or was refunded.
  int retried = 0;
  std::string node;
  int64_t memory_bytes = 0;   ///< Its limit, which it holds of its node's capacity.
  bool awaits_input = false;  ///< Its client is to send it input, and it has yet to be handed the end of that.
  bool unanswered = false;    ///< Its backend has long been unable to say what became of it.
  std::string message;        ///< What its backend last said of it, until it ends. That also becomes its `reason`.

  [[nodiscard]] bool ended() const { return outcome != Outcome::queued && outcome != Outcome::running; }
  /// Whether a client that waits for its end should stop waiting.
  [[nodiscard]] bool ends_waits() const { return ended() || unanswered; }

  void fields(auto& field) {
    BERTH_FIELDS(field.required, id, project, image);
    BERTH_FIELDS(field.always, command, backend, instance);
    field.required("outcome", outcome);
    field.optional("ending", ending);
    BERTH_FIELDS(field.always, exit_code, reason);
    field.required("created_ms", created_ms);
    field.optional("deadline_ms", deadline_ms);
    BERTH_FIELDS(field.always, ended_ms, scope, holds_slot, charged_ms, retried, node);
    BERTH_FIELDS(field.optional, memory_bytes, awaits_input, unanswered, message);
  }
};

/// All that is needed to start a job later, or again. It is dropped once the job has started.
struct PendingJob {
  static constexpr std::string_view kind = record_kinds::pending_job;

  std::string id;
  int64_t sequence = 0;  ///< Its place in the queue.
  JobSpec spec;
  std::optional<ImageId> image;  ///< What its name meant when it first passed admission.
  bool id_spent = false;         ///< An instance has had the job's own id.
  std::string platform;          ///< The image's, at a controller.
  Tier tier = Tier::trusted;
  bool keep = true;  ///< Whether to store it at all.

  void fields(auto& field) {
    BERTH_FIELDS(field.required, id, sequence, spec);
    BERTH_FIELDS(field.optional, image, id_spent, platform);
    field.always("tier", tier);
  }
};

/// The job once its instance has ended so. `never_started_codes` are those of its backend's manifest.
Job conclude(Job job, const ExitRecord& exit, const std::vector<int>& never_started_codes);

struct JobKey {
  static constexpr std::string_view kind = record_kinds::job_key;

  std::string key;  ///< PROJECT/KEY.
  std::string job;
  std::string spec_digest;
  int64_t created_ms = 0;

  void fields(auto& field) { BERTH_FIELDS(field.required, key, job, spec_digest, created_ms); }
};

}  // namespace berth
