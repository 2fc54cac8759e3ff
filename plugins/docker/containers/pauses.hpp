// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "internal/container/pause_watchdogs.hpp"
#include "plugins/docker/engine/engine_settings.hpp"

namespace berth::docker {

/// Pauses containers through the engine. `inspected` is what the engine says of the instance's container. Any thread.
class Pauses {
 public:
  Pauses(Engine& engine, EngineSettings settings) : engine_(engine), settings_(std::move(settings)) {}

  Result<PauseReply> begin(const PauseRequest& request, const Json& inspected, const Deadline& deadline);
  /// `inspected` is null if there is no container.
  Result<PauseReply> end(const std::string& id, const Json& inspected, const Deadline& deadline);

 private:
  Engine& engine_;
  EngineSettings settings_;
  PauseWatchdogs watchdogs_;
};

}  // namespace berth::docker
