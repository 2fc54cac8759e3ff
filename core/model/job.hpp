#pragma once

#include "core/model/workload.hpp"

namespace berth {

struct JobSpec : WorkloadSpec {
  int64_t timeout_ms = 0;

  void fields(auto& field) {
    WorkloadSpec::fields(field);
    field.optional("timeout_ms", timeout_ms);
  }
};

enum class Outcome { queued, running, exited, never_started, aborted, timed_out, oom_killed, refused, unknown };
constexpr std::array<std::string_view, 9> names(Outcome /*tag*/) {
  return {"queued", "running", "exited", "never_started", "aborted", "timed_out", "oom_killed", "refused", "unknown"};
}

/// A job as it is stored and shown. Its environment may hold secrets, so it is neither.
struct Job {
  static constexpr std::string_view kind = "job";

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

  [[nodiscard]] bool ended() const { return outcome != Outcome::queued && outcome != Outcome::running; }

  void fields(auto& field) {
    field.required("id", id);
    field.required("project", project);
    field.required("image", image);
    field.always("command", command);
    field.always("backend", backend);
    field.always("instance", instance);
    field.required("outcome", outcome);
    field.optional("ending", ending);
    field.always("exit_code", exit_code);
    field.always("reason", reason);
    field.required("created_ms", created_ms);
    field.optional("deadline_ms", deadline_ms);
    field.always("ended_ms", ended_ms);
  }
};

/// The job once its instance has ended so. `never_started_codes` are those of its backend's manifest.
Job conclude(Job job, const ExitRecord& exit, const std::vector<int>& never_started_codes);

}  // namespace berth
