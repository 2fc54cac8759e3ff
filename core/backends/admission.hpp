// SPDX-License-Identifier: Apache-2.0
// Which of the libraries that were found the registry takes.
#pragma once

#include <span>

#include "core/backends/library_file.hpp"
#include "core/backends/plugin.hpp"
#include "core/model/settings/node_config.hpp"

namespace berth::backends {

/// A library that was found, and what came of trying it.
struct DiscoveredLibrary {
  std::string path;
  Result<PluginDescription> description;
  LibraryFile file;
};

struct Admitted {
  BackendStatus status;  ///< Rejected, disabled, or probing.
  Manifest manifest;
  RawJson settings;
  LibraryFile file;
  std::chrono::milliseconds stall_timeout{};
  bool trace = false;

  /// Whether opening it would change nothing.
  [[nodiscard]] bool is_like(const Admitted& other) const {
    const auto terms = [](const Admitted& it) {
      return std::tie(it.status.path, it.status.hosting, it.file.digest, it.settings.text, it.stall_timeout, it.trace);
    };
    return terms(*this) == terms(other);
  }
};

struct Admission {
  std::vector<Admitted> backends;  ///< By name.
  Strings warnings;
};

/// Fails when the node must not start.
Result<Admission> admit(const std::vector<DiscoveredLibrary>& candidates, const ComputeConfig& config);

}  // namespace berth::backends
