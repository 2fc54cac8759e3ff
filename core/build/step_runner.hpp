// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/build/snapshots.hpp"
#include "core/model/protocol/build.hpp"

namespace berth::build {

/// The command of a RUN exited with a code other than 0. The error's `system_code` is that code.
inline constexpr Cause step_failed{"step_failed"};

/// One RUN, as a job on a snapshot.
struct StepJob {
  WorkloadSpec spec;
  Snapshot root;
  std::string base;  ///< The digest of the image that its stage began with. Trust is decided by that.
  std::string project;
  bool is_confined = false;
  StringMap extra_hosts;
  std::function<void(StepState stream, std::string_view data)> print;
};

/// What a build needs of its node. Any thread that may wait.
class StepRunner {
 public:
  using TakeChanges = std::function<Result<>(const images::StreamWriter& write_layer)>;

  virtual ~StepRunner() = default;
  /// If it succeeds, `take` is given the means to read what it changed. Whatever happens, its container then goes.
  virtual Result<> run(const StepJob& job, const Deadline& deadline, const TakeChanges& take) = 0;
  /// Runs `work` on a thread that has a job's network and firewall, as have the programs that it starts.
  virtual Result<> on_job_network(const std::optional<Strings>& egress, const std::function<Result<>()>& work) = 0;
};

}  // namespace berth::build
