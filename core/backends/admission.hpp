// Which of the libraries that were found the registry takes.
#pragma once

#include <span>

#include "core/backends/plugin.hpp"
#include "core/model/settings/node_config.hpp"

namespace berth::backends {

/// A library that was found, and what came of trying it.
struct DiscoveredLibrary {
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
Result<Admission> admit(const std::vector<DiscoveredLibrary>& candidates, const ComputeConfig& config);

}  // namespace berth::backends
