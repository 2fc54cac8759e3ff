// The conformance suite.
#pragma once

#include "hosts/checker/instance.hpp"

namespace berth::checker {

struct Case {
  /// One that begins "feature." needs that feature, and one that begins "operation." that operation.
  std::string name;
  std::string section;  ///< Of the ABI reference.
  std::string rule;
  Result<> (*run)(Rig& rig);
  /// Runs first, in a host that is then killed.
  Result<> (*before_a_crash)(Rig& rig) = nullptr;
  /// It measures the host's own process, so it cannot be run through a runner.
  bool in_daemon_only = false;
};
using Cases = std::vector<Case>;

/// These run no workload.
Result<> check_exports(const std::string& library);
Result<PluginDescription> check_manifest(const std::string& library);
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

/// Runs the steps with the request as `change` leaves it, and holds the answers to `wanted`.
Result<> expect_inside(Rig& rig, const std::function<void(StartRequest&)>& change, const Strings& steps,
                       const Strings& wanted);

/// Starts an exec of these steps, whose standard input is "typed" and whose processes_of() are those of `mark`.
Result<ClientStreams> exec_in(Rig& rig, const std::string& id, const Strings& steps, const std::string& mark);

inline Case feature(const std::string& name, std::string rule, Result<> (*run)(Rig& rig)) {
  return {"feature." + name, "features", std::move(rule), run};
}

inline Case operation(const std::string& name, std::string rule, Result<> (*run)(Rig& rig)) {
  return {"operation." + name, "optional-operations", std::move(rule), run};
}

inline constexpr int64_t mebibyte = 1 << 20;

}  // namespace berth::checker
