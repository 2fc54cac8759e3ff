// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/backends/plugin.hpp"

namespace berth::backends {

/// Stands between the host and one opening of a backend, to catch its slips. It reports the fields that the host
/// ignores. If the backend claims isolation, it refuses a keeper.spawn or keeper.exec that would run a workload on the
/// node's own files, or that has lost a part of its confinement to a misspelling. It is no defence against a backend
/// that means harm, which is root on the node. What it returns may outlive it.
class CallGuard {
 public:
  /// Hears of each slip once, on any thread. `field` is the unknown field's name, if the slip is one.
  using Report = std::function<void(const std::string& slip, const std::string& field)>;

  /// Writes the slips to the log.
  explicit CallGuard(const Manifest& manifest);
  CallGuard(const Manifest& manifest, Report report);

  [[nodiscard]] std::unique_ptr<Plugin> of_operations(std::unique_ptr<Plugin> plugin) const;
  [[nodiscard]] NamedCall of_services(NamedCall services) const;

 private:
  class State;
  class GuardedPlugin;

  std::shared_ptr<State> state_;
};

}  // namespace berth::backends
