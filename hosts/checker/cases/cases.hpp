// SPDX-License-Identifier: Apache-2.0
// The conformance suite.
#pragma once

#include "hosts/checker/instance.hpp"
#include "hosts/checker/machine.hpp"
#include "support/files.hpp"

namespace berth::checker {

using Check = std::function<Result<>(Rig& rig)>;

struct Case {
  /// One that begins "feature." needs that feature, and one that begins "operation." that operation.
  std::string name;
  std::string section;  ///< Of the ABI reference.
  std::string rule;
  Check run;
  /// Runs first, in a host that is then killed.
  Check before_a_crash;
  /// It measures the host's own process, so it cannot be run through a runner.
  bool in_daemon_only = false;
};
using Cases = std::vector<Case>;

/// These run no workload.
Result<> check_exports(const std::string& library);
Result<backends::PluginDescription> check_manifest(const std::string& library);
Result<> check_probe(Rig& rig);

/// The first of these shows that the workload runs at all.
Cases lifecycle_cases();
Cases recovery_cases();
Cases isolation_cases();
Cases leak_cases();
Cases operation_cases();
Cases process_features();
Cases mount_features();
Cases limit_features();
Cases network_features();
Cases sharing_features();
Cases root_cases();
Cases root_file_cases();
Cases pause_cases();
Case process_state_case();

inline std::string root_named(const Rig& rig, std::string_view name) {
  return cat(rig.backend.owner, '-', rig.backend.round, '-', name);
}

/// Runs the steps with the request as `change` leaves it.
inline Result<Answers> run_inside(Rig& rig, const Strings& steps, const Change& change = {}) {
  return BERTH_TRY(Instance::of(rig, steps, change)).run();
}

/// The same, and holds the answers to `wanted`.
inline Result<> expect_inside(Rig& rig, const Strings& steps, const Strings& wanted, const Change& change = {}) {
  return BERTH_TRY(run_inside(rig, steps, change)).are(wanted);
}

/// Starts an exec of these steps, whose standard input is "typed" and whose processes_of() are those of `mark`.
Result<ClientStreams> exec_in(Rig& rig, const std::string& id, const Strings& steps, const std::string& mark);

/// A Change by which the workload, after its steps, says "ok" ten times a second for a minute.
inline void keep_talking(StartRequest& request) { request.argv.insert(request.argv.end(), 600, "sleep 100"); }

/// Cancels the starts of several instances, each at another stage, and ends them as a node would. `next` follows each.
Result<> cancel_starts(Rig& rig, const std::function<Result<Instance>()>& make, const std::function<Result<>()>& next);

inline Case feature(const std::string& name, std::string rule, Check run) {
  return {"feature." + name, "features", std::move(rule), std::move(run)};
}

/// One that is only an expect_inside().
inline Case feature(const std::string& name, std::string rule, const Strings& steps, const Strings& wanted,
                    const Change& change) {
  return feature(name, std::move(rule), [=](Rig& rig) { return expect_inside(rig, steps, wanted, change); });
}

inline Case operation(const std::string& name, std::string rule, Check run) {
  return {"operation." + name, "optional-operations", std::move(rule), std::move(run)};
}

inline constexpr int64_t mebibyte = 1 << 20;

}  // namespace berth::checker
