// The registry's decisions, as pure functions.
#pragma once

#include <span>

#include "core/backends/plugin.hpp"
#include "core/model/node_config.hpp"

namespace berth {

/// A library that was found, and what came of trying it.
struct Candidate {
  std::string path;
  Result<PluginDescription> description;
};

struct Admitted {
  BackendStatus status;  ///< Rejected, disabled, or probing.
  Manifest manifest;
  RawJson settings;
};

struct Admission {
  std::vector<Admitted> backends;  ///< By name.
  Strings warnings;
};

/// Fails when the node must not start.
Result<Admission> admit(const std::vector<Candidate>& candidates, const ComputeConfig& config);

/// What a workload asks of a backend.
struct Wish {
  std::string backend;
  std::optional<Isolation> isolation;
  Strings features;
  std::string platform;
};

/// The backend to run it on, or nothing while one that might be chosen is still being probed.
Result<std::optional<std::string>> choose_backend(std::span<const BackendStatus> backends,
                                                  const std::string& default_backend, const Wish& wish);

/// Fails, saying why, unless the backend can take the work now.
Result<> check_fit(const BackendStatus& backend, const Wish& wish);

}  // namespace berth
