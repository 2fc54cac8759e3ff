#include "core/model/job.hpp"

#include "support/text.hpp"

namespace berth {

Job conclude(Job job, const ExitRecord& exit, const std::vector<int>& never_started_codes) {
  job.exit_code = exit.code;
  job.reason = exit.message;
  job.ended_ms = exit.time_ms;
  if (!exit.started || (exit.code && contains(never_started_codes, *exit.code))) {
    job.outcome = Outcome::never_started;
    if (job.reason.empty()) job.reason = cat("backend ", job.backend, " could not start it");
  } else if (!exit.code) {
    job.outcome = Outcome::unknown;
  } else if (job.ending) {
    job.outcome = *job.ending;
  } else if (exit.out_of_memory) {
    job.outcome = Outcome::oom_killed;
    job.reason = "it ran out of memory";
  } else {
    job.outcome = Outcome::exited;
  }
  job.ending.reset();
  return job;
}

}  // namespace berth
