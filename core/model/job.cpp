// SPDX-License-Identifier: Apache-2.0
#include "core/model/job.hpp"

#include "core/model/syntax/platform.hpp"
#include "support/text.hpp"

namespace berth {

Result<> validate(const JobSpec& spec) {
  constexpr int64_t longest_timeout_ms = int64_t{36500} * 24 * 3600 * 1000;
  constexpr int most_retries = 100;
  constexpr size_t longest_key = 256;
  if (spec.timeout_ms < 0 || spec.timeout_ms > longest_timeout_ms) return invalid("the timeout is out of range");
  if (spec.retries < 0 || spec.retries > most_retries) return invalid("retries must be between 0 and ", most_retries);
  if (spec.idempotency_key.size() > longest_key || printable(spec.idempotency_key) != spec.idempotency_key)
    return invalid("an idempotency key is up to ", longest_key, " printable characters");
  BERTH_TRY(validate(spec.constraints));
  if (spec.image.empty() && spec.backend.empty()) return invalid("a job needs an image");
  BERTH_TRY(check_platform(spec.platform));
  return validate(static_cast<const WorkloadSpec&>(spec));
}

Result<JobSpec> with_distrust(JobSpec spec, const UntrustedLimits& limits) {
  if (!spec.untrusted) return spec;
  if (spec.isolation.value_or(Isolation::vm) != Isolation::vm)
    return invalid("an untrusted job runs in a VM, so it cannot ask for isolation ", name_of(*spec.isolation));
  spec.isolation = Isolation::vm;
  spec.defaults = Defaults::strict;
  if (!spec.egress) spec.egress.emplace();
  if (spec.memory_bytes == 0) spec.memory_bytes = limits.memory_bytes;
  if (spec.cpu_millis == 0) spec.cpu_millis = limits.cpu_millis;
  if (spec.disk_bytes == 0) spec.disk_bytes = limits.disk_bytes;
  if (spec.timeout_ms == 0) spec.timeout_ms = limits.timeout_ms;
  if (!spec.log_limit) spec.log_limit = log_limit_of(limits.log_bytes);
  return spec;
}

Job conclude(Job job, const ExitRecord& exit, const std::vector<int>& never_started_codes) {
  job.exit_code = exit.code;
  job.reason = exit.message;
  job.ended_ms = exit.time_ms;
  if (!exit.started || (exit.code && contains(never_started_codes, *exit.code))) {
    job.outcome = Outcome::never_started;
    if (job.reason.empty()) job.reason = cat("backend ", job.backend, " could not start the job");
  } else if (!exit.code) {
    job.outcome = Outcome::unknown;
  } else if (job.ending) {
    job.outcome = *job.ending;
  } else if (exit.out_of_memory) {
    job.outcome = Outcome::oom_killed;
    job.reason = "the job ran out of memory";
  } else {
    job.outcome = Outcome::exited;
  }
  job.ending.reset();
  return job;
}

}  // namespace berth
