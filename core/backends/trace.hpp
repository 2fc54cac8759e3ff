// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/backends/plugin.hpp"
#include "core/base/log.hpp"

namespace berth::backends {

/// Logs one backend's calls in both directions: a line when each begins, so that one which hangs shows, and a line with
/// its outcome and duration. Environment values, the content of files, and credentials are left out.
/// What it returns may outlive it.
class CallTrace {
 public:
  /// Any thread may call it.
  using Sink = std::function<void(const std::string& line)>;

  /// Unless `enabled`, it returns what it is given.
  CallTrace(
      std::string backend, bool enabled, Sink sink = [](const std::string& line) { log::info(line); });

  [[nodiscard]] std::unique_ptr<Plugin> of_operations(std::unique_ptr<Plugin> plugin) const;
  [[nodiscard]] NamedCall of_services(NamedCall services) const;

 private:
  class Recorder;
  class TracedPlugin;

  std::shared_ptr<Recorder> recorder_;
};

}  // namespace berth::backends
